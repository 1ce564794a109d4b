"""How a run's processes call one another, and what they send."""
