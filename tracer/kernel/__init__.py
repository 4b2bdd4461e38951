"""A contained, deterministic Linux kernel."""
