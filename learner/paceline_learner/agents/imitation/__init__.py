"""Transformer policies that learn from demonstrations, and the parts that only they use."""
