"""Finds the code that a fit depends on, computes its digests, and packs it for a worker. It does not import torch."""
