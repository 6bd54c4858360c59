"""Hetzner Cloud Load Balancers for Kubernetes clusters on dedicated servers."""

__version__ = "1.0.0"
