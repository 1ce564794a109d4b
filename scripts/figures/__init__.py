"""Computes the manual's tables and figures from the runs in `results/`."""
