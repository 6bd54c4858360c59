"""Processes, signals, supervision and the HTTP endpoints."""
