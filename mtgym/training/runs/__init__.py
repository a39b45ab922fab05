"""A run on disk: where it starts, its folder, what it has read, and resuming or loading it."""
