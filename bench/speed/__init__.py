"""Carries out `bench speed`, which times our training. No other command imports this package."""
