"""The training loop that gradient methods share (loop.py), and the parts that make it fast."""
