"""Carrying out a plan: its stages send jobs to workers or to a cluster, which do the work."""
