"""The owner's own Python: how it is marked, read from a study, pinned and called."""
