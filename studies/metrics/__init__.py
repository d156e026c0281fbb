"""The metrics that score a method's predictions. base.py has their base classes, and builtin.py lists them."""
