"""What every package shares: errors, settings sections, names and encodings."""
