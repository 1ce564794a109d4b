"""Convolutions and batch norm for a learner on a CPU, compiled by numba. Only rounding differs."""
