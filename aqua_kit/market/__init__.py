"""Market data: from the files that users have to a clean panel."""
