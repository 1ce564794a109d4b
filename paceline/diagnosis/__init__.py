"""Finds what is wrong with a run that does not learn, and plots how its training went."""
