"""The commands that need only the store: `report`, `table` and `forget`. None of them imports torch."""
