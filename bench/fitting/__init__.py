"""Carries out one fit: trains a method, and scores its predictions. Start from `perform.py`."""
