"""The base classes, loss terms and models that several methods share. builtin/__init__.py defines the usual symbols."""
