"""Between the store and its users: recording a run, and reading it back."""
