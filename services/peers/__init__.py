"""Other systems, set up as baselines for `paceline bench`."""
