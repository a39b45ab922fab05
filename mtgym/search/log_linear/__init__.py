"""Decoding with a weighted sum of features. Only this package reads a run's tuned weights."""
