"""Prometheus: the metrics of a run, and the graphs and alerts over them."""
