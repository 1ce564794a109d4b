"""How allowances reach the actors, and how their progress reaches the learner."""
