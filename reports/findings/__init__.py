"""This package writes the sentences that any table has: on its best row, its notes and its problems."""
