"""Carries out `bench new` and `bench check`, which help a user to write a plugin."""
