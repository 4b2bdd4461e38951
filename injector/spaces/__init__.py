"""Fault spaces."""
