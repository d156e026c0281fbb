"""The page of `bench audit`: its facts, their sentences and their figures."""
