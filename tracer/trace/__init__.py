"""The trace file and what it holds."""
