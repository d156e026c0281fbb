"""The ways to divide a dataset into training rows, validation rows and test rows."""
