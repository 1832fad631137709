"""Helpers that the public tools share."""
