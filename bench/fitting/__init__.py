"""One fit: training a method, and scoring its predictions."""
