"""What Python has done to the guest since the last step."""

from tracer.process import Transfer


class Effects:
    def __init__(self) -> None:
        self.reads: list[Transfer] = []
        self.writes: list[Transfer] = []
        self.discards: list[tuple[int, int]] = []  # the start and the end of pages that became zero
        self.opaque = self.timed = False  # `opaque`: it did more than these lists say
