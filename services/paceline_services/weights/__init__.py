"""How weights and allowances reach actors."""
