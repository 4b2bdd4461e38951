"""What NumPy lacks."""

import numpy as np

from tracer.trace.tables import Array


def members(counts: Array) -> tuple[Array, Array]:
    """For runs of these lengths: each member's run, and its place in that run."""
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts).repeat(counts)
