"""Turns settings into a checked plan of a run."""
