"""Turns a user's table of features into numbers that methods can use. Start from `with_features` in joining.py.

table.py goes through the columns. For each, cells.py parses the cells, column_types.py chooses the type, and
encoding.py makes the features.
"""
