"""Puts policies and environments together, to explore and to evaluate."""
