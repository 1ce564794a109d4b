"""The key-value store through which the learner and the actors talk: Redis, or a Ray actor."""
