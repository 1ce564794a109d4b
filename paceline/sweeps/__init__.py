"""Grids of runs: tasks × methods × seeds, in stages."""
