"""Networks from observations to features."""
