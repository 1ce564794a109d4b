"""Environments, rendering, acting and evaluation. Takes a `Policy`; imports no learner."""
