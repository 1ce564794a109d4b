"""Decides how many actors and evaluators a live run has."""
