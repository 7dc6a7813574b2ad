"""Prometheus and Loki."""
