"""Sends fits to workers, brings their results back, and shows the progress. Start from `orchestrator.py`."""
