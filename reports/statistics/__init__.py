"""Which differences the data can tell."""
