"""A study on disk: its parameters, its stages, and the notebooks that run them."""
