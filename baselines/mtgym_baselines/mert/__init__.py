"""Minimum error rate training, and the outer loop that all log-linear methods share."""
