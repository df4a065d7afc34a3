"""The built-in policy: a seeded searcher that needs no key."""
