"""Machine values cross between Python, where they are unsigned, and compiled code, where they are int64."""

WORD = 8
ALL_BITS = (1 << 64) - 1
SPREAD = 0x1E3779B97F4A7C15  # a multiplier that hashes. Seeded schedules depend on it, so stored traces do


def signed(value: int) -> int:
    return ((value + (1 << 63)) & ALL_BITS) - (1 << 63)


def unsigned(value: int) -> int:
    return int(value) & ALL_BITS


def signed_bits(value: int, bits: int) -> int:
    """Its low `bits`, as a signed number."""
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half
