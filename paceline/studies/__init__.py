"""Scaling studies: measure throughput against actors and shards, and say what limits it."""
