"""Directed and random instruction tests, with failures shrunk."""
