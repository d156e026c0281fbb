"""Turns a user's table of features into numbers that methods can use. Start from `with_features` in table.py.

For each column, cells.py parses the cells, column_types.py chooses the type, and encoding.py makes the features.
"""
