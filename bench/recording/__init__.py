"""Records a run: its tables and cells in the store, its command and versions, and its errors."""
