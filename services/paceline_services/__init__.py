"""A run: its plan, runners, weight store, checkpoints and records."""
