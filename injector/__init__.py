"""Break a run: faults, trials and campaigns."""
