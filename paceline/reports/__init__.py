"""From run directories to curves, tables and one page."""
