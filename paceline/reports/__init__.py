"""Turns run directories into curves, tables and one page."""
