"""Turns calls into Hetzner requests, and replies into records."""
