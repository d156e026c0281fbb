"""Writing a run down: its tables and cells in the store, its provenance, and its errors."""
