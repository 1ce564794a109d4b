"""A report's figures for print: vector PDFs at a paper's widths, each with its data."""
