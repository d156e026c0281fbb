"""This package turns a run's options into tables (`plan.py`), and the tables into jobs that yield fits (`jobs.py`)."""
