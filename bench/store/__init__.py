"""The result store: its file format, its records, and reading results back from it."""
