"""Stored results become statistics, leaderboards and figures. All names here are private."""
