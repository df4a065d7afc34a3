"""The research loops, and the language models that can play their roles."""
