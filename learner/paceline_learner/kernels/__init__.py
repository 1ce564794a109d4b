"""Convolutions for a learner on a CPU, compiled by numba. They change nothing but rounding."""
