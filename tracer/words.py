"""Machine values cross between Python, where they are unsigned, and compiled code, where they are int64."""

WORD = 8
ALL_BITS = (1 << 64) - 1


def signed(value: int) -> int:
    return ((value + (1 << 63)) & ALL_BITS) - (1 << 63)


def unsigned(value: int) -> int:
    return int(value) & ALL_BITS
