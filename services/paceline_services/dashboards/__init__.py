"""Prometheus and Grafana, which watch runs from outside."""
