"""How weights get from the learner to the actors."""
