"""This package holds the facts that `bench audit` measures, and makes a page of sentences and figures from them."""
