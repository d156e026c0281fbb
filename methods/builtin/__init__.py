"""The built-in methods. A file dropped here is found by itself; one that starts with _ is a helper."""
