"""Entrants that bring their own training loop."""
