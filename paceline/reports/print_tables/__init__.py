"""A report's tables for print: whole LaTeX floats with captions, each with its data."""
