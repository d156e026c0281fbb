"""This package turns stored results into statistics, leaderboards and figures. All names here are private."""
