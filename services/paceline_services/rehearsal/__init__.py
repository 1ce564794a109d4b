"""Sleeps that stand in for updates and forward passes, to measure the rest of a run."""
