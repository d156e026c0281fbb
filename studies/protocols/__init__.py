"""How a dataset is labelled, split and selected on."""
