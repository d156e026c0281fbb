"""Turns a tuned method into a model that can be saved, and that predicts and recommends by the dataset's own ids."""
