"""Keeps the code of a notebook's cells, which any process of a run may have to import."""
