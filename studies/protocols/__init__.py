"""The protocols, which are the rules for labelling a dataset and for tuning and scoring the methods on it."""
