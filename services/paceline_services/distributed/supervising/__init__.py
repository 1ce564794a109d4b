"""Polls a run's workers, replaces those that fail, and saves their state."""
