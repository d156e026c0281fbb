"""`bench audit`: measuring how biased a log is."""
