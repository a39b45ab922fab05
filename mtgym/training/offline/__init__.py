"""Logs of feedback: writing one, training on one, and estimating a policy's value from one."""
