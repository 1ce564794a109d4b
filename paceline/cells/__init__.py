"""Writes what the cells of a notebook define as cell modules."""
