"""Measures of whether learning is going wrong, and of what an encoder has learned."""
