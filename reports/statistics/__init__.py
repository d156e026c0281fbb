"""This package ranks the rows of a table, and tests the differences between them."""
