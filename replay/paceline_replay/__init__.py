"""Chunks, codecs, shards, sampling and pacing. Imports neither torch nor a simulator."""
