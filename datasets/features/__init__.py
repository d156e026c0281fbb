"""Turning a user's table of features into numbers that methods can use."""
