"""Searching schedules for a failure, and naming its cause."""
