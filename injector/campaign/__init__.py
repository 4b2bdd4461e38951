"""Campaigns: many trials, from a fault space or a file, on all cores or a cluster."""
