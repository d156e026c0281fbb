"""What to run: suites, protocols, splits and the papers' figures. All names here are private."""
