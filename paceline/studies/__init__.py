"""Scaling studies: they measure throughput and cost along any settings, and predict the rest."""
