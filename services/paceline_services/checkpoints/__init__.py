"""Atomic, checksummed checkpoints on any fsspec file system."""
