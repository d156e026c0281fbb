"""Carries out `bench audit`, which measures how biased a log is."""
