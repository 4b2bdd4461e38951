"""Decoded instructions as bytes that any machine can install, so that the machines of one process share the work.

An instruction's listing is its DECODED row. If it is described, an INSTRUCTION and its lanes follow for `entry`, and
then for `idle_entry` unless the two are one.
"""

import functools
import itertools
import struct
from collections import defaultdict
from collections.abc import Sequence
from signal import SIGBUS
from typing import Any, NamedTuple

from tracer.isa.base import (
    ALIGNED,
    BOXES,
    DETECTS,
    MASKING,
    MOVES_STACK,
    PICKS,
    RAISES,
    RESTORES,
    TESTS,
    TRUNCATES,
    Isa,
    Lane,
    Screening,
)
from tracer.isa.modes import THUMB, mode_after
from tracer.machine.state import UNDESCRIBED
from tracer.process import Cause
from tracer.trace.tables import BRANCH, NEXT, REPEAT, SYSTEM_CALL
from tracer.words import signed

# These write DECODED, INSTRUCTION and LANE several times as fast as NumPy.
_ROW = struct.Struct("<q16siiihB?6Bb4B?HB?HH4x")
_ENTRY = struct.Struct("<q16siiHBB??H")
_LANE = struct.Struct("<5qH21Bx")
_KEPT = 1 << 14  # blocks, for the next machine: those of a few programs
_MISALIGNED = Screening(hazard=RAISES, signal=SIGBUS, cause=Cause.MISALIGNED_ACCESS)
_NEED_LANES = frozenset((ALIGNED, BOXES, PICKS, MASKING, MOVES_STACK, RESTORES, TRUNCATES, TESTS))
_IDLE_FLOWS = {NEXT: NEXT, SYSTEM_CALL: NEXT, REPEAT: REPEAT}
_NAME = Lane._fields.index("name")
_name_codes: dict[str, int] = defaultdict(itertools.count().__next__)  # a machine numbers those that it meets anew


class Marks(NamedTuple):
    """What one machine adds to an instruction."""

    landmark: int = 0
    detects: bool = False
    in_scope: bool = True


class Block(NamedTuple):
    listing: bytes
    addresses: tuple[int, ...]


def lane_row(lane: Sequence[Any], name: int) -> tuple[int, ...]:
    """A Lane as a row of LANE."""
    return (*map(signed, lane[:_NAME]), name, *lane[_NAME + 1 :])


def lane_names(codes: Sequence[int]) -> list[str]:
    names = {code: name for name, code in list(_name_codes.items())}
    return [names[code] for code in codes]


@functools.lru_cache(_KEPT)
def _packed(lanes: tuple[Lane, ...]) -> bytes:
    return b"".join(_LANE.pack(*lane_row(lane, _name_codes[lane.name])) for lane in lanes)


def entry_listing(isa: Isa, address: int, encoding: bytes, mode: int, flow: int = NEXT, idle: bool = False) -> bytes:
    lanes = isa.in_mode(mode).lanes(encoding, address, idle) if encoding else ()
    row = _ENTRY.pack(signed(address), encoding, 0, 0, len(lanes), len(encoding), flow, False, idle, mode)
    return row + _packed(lanes)


def listing(
    isa: Isa, address: int, encoding: bytes, screening: Screening, mode: int, describes: bool, marks: Marks = Marks()  # noqa: B008
) -> bytes:  # fmt: skip
    entries = []
    if address % isa.in_mode(mode).code_alignment:
        screening = _MISALIGNED
    elif screening.skipped_on and screening.flow == BRANCH and mode <= THUMB and not screening.hazard:
        screening = screening._replace(skipped_on=0)  # nobody need know whether it is taken
    if describes or screening.hazard in _NEED_LANES:
        entries.append(entry_listing(isa, address, encoding, mode, screening.flow))
        if screening.flow == REPEAT or (screening.skipped_on and screening.flow != BRANCH):
            entries.append(entry_listing(isa, address, encoding, mode, _IDLE_FLOWS.get(screening.flow, BRANCH), True))
    if marks.detects:
        screening = Screening(screening.flow, DETECTS)
    row = _ROW.pack(
        address, encoding, 0, 0 if entries else UNDESCRIBED, len(entries) - 1, marks.landmark, len(encoding),
        marks.in_scope, *screening, mode, mode and mode_after(mode, encoding),
    )  # fmt: skip
    return row + b"".join(entries)


@functools.lru_cache(_KEPT)
def _screened(isa: Isa, code: bytes) -> tuple[tuple[bytes, Screening], ...]:
    return tuple(isa.screen(code))


@functools.lru_cache(_KEPT)
def block_listing(isa: Isa, address: int, code: bytes, mode: int, describes: bool) -> Block:
    """Of the instructions from the start of some code to the end of their block, without marks."""
    listings, addresses = [], []
    for encoding, screening in _screened(isa.in_mode(mode), code):
        listings.append(listing(isa, address, encoding, screening, mode, describes))
        addresses.append(address)
        address, mode = address + len(encoding), mode and mode_after(mode, encoding)
    return Block(b"".join(listings), tuple(addresses))
