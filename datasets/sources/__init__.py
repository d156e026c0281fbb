"""The readers of whole datasets: one file for each built-in dataset, and own.py for a user's own."""
