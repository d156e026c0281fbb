"""What test predictions are scored by."""
