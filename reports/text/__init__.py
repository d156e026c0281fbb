"""The sentences around the tables, ready for any format."""
