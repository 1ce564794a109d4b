"""Turns what a notebook's cells define into modules, which any process can import."""
