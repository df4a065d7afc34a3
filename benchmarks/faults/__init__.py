"""Kills, full disks and two runs in one folder, each checked against a run that nothing disturbed."""
