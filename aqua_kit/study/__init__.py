"""The study that users hold."""
