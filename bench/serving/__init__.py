"""A tuned method as a model that answers by the dataset's own ids."""
