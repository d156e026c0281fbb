"""The models that gradient methods train."""
