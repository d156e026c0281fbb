"""From a run's options to the fits that it needs."""
