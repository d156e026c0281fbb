"""The ways to divide a dataset into what a method trains on, what selects it, and what judges it."""
