"""This package loads a user's methods, backbones, metrics and protocols beside the built-in ones, and checks them."""
