"""How a dataset is labelled and selected on."""
