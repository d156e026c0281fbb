"""The sentences that any table has: its best row, its notes and its problems."""
