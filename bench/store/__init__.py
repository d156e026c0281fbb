"""The result store: its format, recording a run in it, and reading that back."""
