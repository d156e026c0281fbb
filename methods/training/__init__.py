"""The shared training loop, and what makes it fast."""
