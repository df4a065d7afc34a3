"""What a reader can check: trials by hand, verify and publish."""
