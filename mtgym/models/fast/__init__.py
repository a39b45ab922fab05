"""Compiled CPU kernels. Each has a plain torch path beside it that gives the same result."""
