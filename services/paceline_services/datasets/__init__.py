"""Datasets from simulators and from runs."""
