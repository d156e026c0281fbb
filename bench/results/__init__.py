"""This package keeps the names under which release 0.2.0 pickled its models. Only `pickle` imports it."""
