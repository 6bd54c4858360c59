"""Thin pykka shells around the core."""
