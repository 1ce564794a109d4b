"""The checks. Each takes a run's history, and returns a fault or None."""
