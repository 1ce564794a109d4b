"""Writes what the cells of a notebook define as modules that any process can import."""
