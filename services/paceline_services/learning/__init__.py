"""Feeds the learner with batches, and runs its updates."""
