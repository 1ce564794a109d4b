"""Converting the checkpoints that the authors of published methods save."""
