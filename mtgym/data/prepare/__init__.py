"""Turning the files that people have into a task folder, for `mtgym prepare`."""
