"""Compare traces: where two runs part, and which way an error travelled."""
