"""Held-out samples: running a model on them, checking them for leaks, and bounding a metric."""
