"""Carrying fits to workers, and their results back."""
