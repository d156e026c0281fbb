"""The commands that need only the store: `report`, `table` and `forget`. No torch."""
