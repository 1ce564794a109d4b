"""Linear probes of a trained encoder."""
