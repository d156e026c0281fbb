"""One file for each named dataset, and one for a user's own."""
