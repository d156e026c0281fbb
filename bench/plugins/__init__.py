"""A user's methods, backbones, metrics and protocols, loaded beside the built-in ones."""
