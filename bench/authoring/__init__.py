"""Help for a plugin's author: `bench new` and `bench check`."""
