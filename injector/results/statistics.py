import math

Z_95 = 1.959963984540054


def wilson_interval(count: int, trials: int) -> tuple[float, float]:
    """The 95% score interval of a rate."""
    if not trials:
        return 0.0, 1.0
    centre, spread = count + Z_95**2 / 2, Z_95 * math.sqrt(count * (trials - count) / trials + Z_95**2 / 4)
    return max(0.0, (centre - spread) / (trials + Z_95**2)), min(1.0, (centre + spread) / (trials + Z_95**2))
