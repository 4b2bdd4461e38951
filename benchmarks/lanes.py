"""Are an instruction set's lanes complete? Each instruction runs alone in a bare Unicorn, on random states.

    python -m benchmarks.lanes riscv64 [--mode 1] [--sample N] [--flips N] [ELF...]

Nothing may change but what the lanes write. And when all that they do not read is drawn again, what they write and
where the instruction goes must stay the same. The instructions are those of glibc and libm, and their one-bit flips.
"""

import argparse
import ctypes
import importlib
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import unicorn
from elftools.elf.elffile import ELFFile
from unicorn.unicorn_py3.unicorn import uclib

from tracer.compiled import Array, entry
from tracer.isa import isa_named
from tracer.isa.base import BOXES, CALLS_KERNEL, EMULATED, NO_EFFECT, RAISES, Isa, Lane, Screening
from tracer.isa.hardware import BOOT_ADDRESS
from tracer.isa.modes import FLAGS_SHIFT, IT_SHIFT, THUMB, it_condition, mode_after, status_of_mode
from tracer.machine.listings import lane_row
from tracer.process import PAGE
from tracer.trace.columns import locate
from tracer.trace.tables import LANE, MEMORY, REGISTER_WORDS
from tracer.words import ALL_BITS, WORD

Case = tuple[int, bytes]  # a mode and an encoding
CODE = 0x400800
_FRAMES, _POOL = 8, 1 << 16
_LAST_IN_BLOCK = 8


class State(NamedTuple):
    words: Array  # uint64
    pages: dict[int, Array]  # uint8, by page number


class Result(NamedTuple):
    state: State
    pc: int
    trouble: str  # "trapped", "strayed" to a page that the state lacks, or nothing


@entry
def _located(lanes: Array, words: Array) -> int:
    return locate(lanes[0], words)


class Bare:
    """The emulator as the instruction set's table describes it, with none of the machine."""

    def __init__(self, isa: Isa) -> None:
        hardware = isa.hardware
        assert hardware
        self._isa, self._prefix = isa, f"UC_{hardware.architecture}_REG_"
        self._constants = importlib.import_module(f"unicorn.{hardware.architecture.lower()}_const")
        architecture, mode = (
            vars(unicorn)[name] for name in (f"UC_ARCH_{hardware.architecture}", f"UC_MODE_{hardware.mode}")
        )
        engine: Any = unicorn.Uc(architecture, mode)
        model = f"UC_CPU_{hardware.architecture}_{hardware.model}"
        engine.ctl_set_cpu_model(
            vars(self._constants).get(model, vars(self._constants).get(f"UC_CPU_{hardware.model}"))
        )
        self._engine, self._memory = engine, np.zeros((_FRAMES, PAGE), np.uint8)
        engine.mem_map_ptr(0, self._memory.size, unicorn.UC_PROT_ALL, self._memory.ctypes.data)
        self._write_all(hardware.before_boot)
        if hardware.boot:
            engine.mem_write(BOOT_ADDRESS, hardware.boot)
            engine.emu_start(BOOT_ADDRESS | hardware.boots_in_thumb, BOOT_ADDRESS + len(hardware.boot))
        self._write_all(hardware.after_boot)
        engine.ctl_set_tlb_mode(unicorn.UC_TLB_VIRTUAL)
        engine.hook_add(unicorn.UC_HOOK_TLB_FILL, self._fill)
        engine.hook_add(unicorn.UC_HOOK_INTR, self._trap)
        self._clean, self._words = engine.context_save(), np.zeros(REGISTER_WORDS, np.uint64)
        names = {name: self._id(theirs) for name, theirs in hardware.registers.items() if name != "pc"}
        places = [self._words.ctypes.data + WORD * isa.register(name).word for name in names]
        self._batch = (
            engine._uch,
            (ctypes.c_int * len(names))(*names.values()),
            (ctypes.c_void_p * len(names))(*places),
            len(names),
        )
        self._address_mask = hardware.address_mask
        self._frames: dict[int, int] = {}
        self._trouble = self._left = ""

    def _id(self, name: str) -> int:
        return vars(self._constants)[self._prefix + name]

    def _write_all(self, registers: Iterable[tuple[str, int]]) -> None:
        for name, value in registers:
            self._engine.reg_write(self._id(name), value)

    def _fill(self, _engine: Any, address: int, access: int, tlb_entry: Any, _data: None) -> bool:
        address &= self._address_mask
        is_fetch = access == unicorn.UC_MEM_FETCH
        if address // PAGE not in self._frames or (is_fetch and address // PAGE != CODE // PAGE):
            self._left = self._left or ("jumped" if is_fetch else "strayed")
            return False
        tlb_entry.paddr = PAGE * self._frames[address // PAGE] + address % PAGE  # ARM's pages are smaller
        tlb_entry.perms = unicorn.UC_PROT_ALL
        return True

    def _trap(self, engine: Any, _number: int, _data: None) -> None:
        self._trouble = "trapped"
        engine.emu_stop()

    def held(self, words: Array) -> Array:
        """What the registers hold once they are given these values."""
        self._engine.context_restore(self._clean)
        self._words[:] = words
        uclib.uc_reg_write_batch(*self._batch)
        return self._read()

    def _read(self) -> Array:
        self._words[:] = 0
        uclib.uc_reg_read_batch(*self._batch)
        return self._words.copy()

    def run(self, case: Case, state: State) -> Result:
        (mode, encoding), engine = case, self._engine
        self._frames = {page: frame for frame, page in enumerate({CODE // PAGE: None, **state.pages})}
        self._memory[0], self._trouble, self._left = 0, "", ""
        for page, data in state.pages.items():
            self._memory[self._frames[page]] = data
        self._memory[0, CODE % PAGE :][: len(encoding)] = list(encoding)
        self.held(state.words)
        if mode > THUMB:
            status = self._id("XPSR" if self._isa.linux is None else "CPSR")
            engine.reg_write(status, engine.reg_read(status) | status_of_mode(mode))
        engine.ctl(unicorn.UC_CTL_TLB_FLUSH, unicorn.UC_CTL_IO_WRITE)
        engine.ctl_remove_cache(CODE, CODE + len(encoding))
        try:
            engine.emu_start(CODE | mode & THUMB, CODE + len(encoding), count=1)
        except unicorn.UcError:
            self._trouble = "trapped"
        pages = {page: self._memory[self._frames[page]].copy() for page in state.pages}
        trouble = {"jumped": "", "strayed": "strayed", "": self._trouble}[self._left]
        return Result(State(self._read(), pages), engine.reg_read(self._id("PC")), trouble)


class Checker:
    def __init__(self, isa: Isa, seed: int = 0) -> None:
        self._isa, self._bare, self._random = isa, Bare(isa), random.Random(seed)
        generator = np.random.default_rng(seed)
        self._bytes = generator.integers(0, 256, _POOL + PAGE, np.uint8)
        anything = generator.integers(0, ALL_BITS, _POOL, np.uint64)
        floats = generator.normal(size=_POOL)
        edges = generator.choice(np.array([0, 1, ALL_BITS, 1 << 31, 1 << 63], np.uint64), _POOL)
        kinds = (
            anything,
            anything & np.uint64(63),
            edges,
            floats.view(np.uint64),
            floats.repeat(2).astype("f4").view(np.uint64),
        )
        self._values = np.choose(generator.choice(len(kinds), _POOL, p=(0.5, 0.1, 0.2, 0.1, 0.1)), kinds)
        self._changeable = np.zeros(REGISTER_WORDS, np.uint64)
        for name, bits in isa.storage.registers.items():
            word, _, size = isa.register(name)
            for n in range(-(-size // WORD) * (name != "pc")):
                self._changeable[word + n] = bits >> 64 * n & ALL_BITS
        self.counts = Counter[str]()

    def _some_words(self) -> Array:
        start = self._random.randrange(_POOL - REGISTER_WORDS)
        return self._values[start : start + REGISTER_WORDS] & self._changeable

    def _some_page(self) -> Array:
        start = self._random.randrange(_POOL)
        return self._bytes[start : start + PAGE].copy()

    def _marked(self, lanes: Iterable[Lane], words: Array, use: str) -> State:
        """The bits that the lanes read, or write."""
        marks = State(np.zeros(REGISTER_WORDS, np.uint64), {})
        for lane in lanes:
            bits = getattr(lane, use) & ALL_BITS
            if lane.place != MEMORY:
                marks.words[lane.word] |= np.uint64(bits)
                continue
            address = _located(np.array([lane_row(lane, 0)], LANE), words.view(np.int64))
            for n in range(lane.size):
                page, offset = divmod(address + n & (1 << 8 * min(lane.address_size, self._isa.pointer_size)) - 1, PAGE)
                if page not in marks.pages:
                    marks.pages[page] = np.zeros(PAGE, np.uint8)
                marks.pages[page][offset] |= bits >> 8 * n & 0xFF
        return marks

    def _names(self, differences: State) -> str:
        names = [self._isa.word_names[word] for word in np.flatnonzero(differences.words)]
        return " ".join(names + ["memory"] * any(page.any() for page in differences.pages.values()))

    def _misrecorded(self, lanes: Iterable[Lane], before: Array, after: Array) -> bool:
        """Whether the words that the recorder would rebuild from the written values are not the emulator's."""
        rebuilt = before.copy()
        for lane in (lane for lane in lanes if lane.writes and lane.place != MEMORY):
            stored = (1 << 8 * lane.stored) - 1 << lane.shift
            rebuilt[lane.word] = (int(before[lane.word]) & lane.keeps | int(after[lane.word]) & stored) & ALL_BITS
        return bool((rebuilt != after).any())

    def _try(self, case: Case, screening: Screening, words: Array) -> str:
        isa, (_, encoding) = self._isa.in_mode(case[0]), case
        flags = int(words[isa.flags_word]) >> FLAGS_SHIFT & 15
        lanes = isa.lanes(encoding, CODE, bool(screening.skipped_on >> flags & 1))
        reads, writes = (self._marked(lanes, words, use) for use in ("reads", "writes"))
        reads.words[[*isa.control_words, *isa.storage.unseen_words(encoding)]] = ALL_BITS
        if CODE // PAGE in reads.pages:
            reads.pages[CODE // PAGE][CODE % PAGE :][: len(encoding)] = 0xFF
        before = State(words, {page: self._some_page() for page in reads.pages})
        if CODE // PAGE in before.pages:
            before.pages[CODE // PAGE][CODE % PAGE :][: len(encoding)] = list(encoding)
        first = self._bare.run(case, before)
        if first.trouble:
            return "reaches memory that no lane names" if first.trouble == "strayed" else first.trouble
        if changed := self._names(_combined(lambda old, new, may: (old ^ new) & ~may, before, first.state, writes)):
            return f"changes {changed}"
        if self._misrecorded(lanes, words, first.state.words):
            return "stores too little of what it writes"
        noise = State(self._some_words(), {page: self._some_page() for page in reads.pages})
        second = self._bare.run(case, _combined(lambda old, new, read: old & read | new & ~read, before, noise, reads))
        writes.words[:] &= ~self._marked(lanes, words, "undefined").words
        for lane in lanes if screening.hazard == BOXES else ():
            writes.words[lane.word] &= (1 << 8 * lane.size) - 1  # the machine boxes a single, not the emulator
        if second.trouble or second.pc != first.pc:
            return "goes where something unread says"
        differing = self._names(
            _combined(lambda one, other, set_: (one ^ other) & set_, first.state, second.state, writes)
        )
        return differing and f"gives {differing} a value that depends on something unread"

    def check(self, case: Case, states: int = 2) -> str:
        """What is wrong, or nothing. A state on which the instruction traps is drawn again, aligned and plainer."""
        _, screening = next(self._isa.in_mode(case[0]).screen(case[1]))
        if screening.hazard in (RAISES, EMULATED, CALLS_KERNEL, NO_EFFECT):
            self.counts["not left to the emulator"] += 1
            return ""
        finding = ""
        for _ in range(states):
            for cleared in (0, 0xFF, ALL_BITS ^ 0xFF00):
                words = self._bare.held(self._some_words() & ~np.uint64(cleared))
                if (finding := self._try(case, screening, words)) != "trapped":
                    break
            if finding:
                break
        finding = "" if finding == "trapped" and screening.alignment else finding  # its displacement may be to blame
        self.counts["wrong" if finding else "right"] += 1
        return finding

    def findings(self, cases: Iterable[Case], states: int = 2) -> Iterator[str]:
        for mode, encoding in cases:
            if finding := self.check((mode, encoding), states):
                yield f"{encoding.hex()} `{self._isa.in_mode(mode).text(encoding, CODE)}` {finding}"


def _combined(function: Any, *states: State) -> State:
    pages = {page: function(*(state.pages[page] for state in states)) for page in states[0].pages}
    return State(function(*(state.words for state in states)), pages)


def libraries(isa: Isa) -> list[Path]:
    assert isa.linux
    return [Path("/usr", isa.linux.triple, "lib", name) for name in ("libc.so.6", "libm.so.6")]


def instructions(isa: Isa, paths: Iterable[Path], mode: int = 0, most_bytes: int | None = None) -> list[Case]:
    """Each different one in the files' `.text`, read in that mode. One in an IT block is taken as its last."""
    found = dict[Case, None]()
    for path in paths:
        with path.open("rb") as file:
            code, at, now = ELFFile(file).get_section_by_name(".text").data()[:most_bytes], 0, mode
        while first := next(isa.in_mode(now).screen(code[at : at + 4]), None):
            alone = THUMB | (it_condition(now) << 4 | _LAST_IN_BLOCK) << IT_SHIFT if now > THUMB else now
            found[alone, first[0]] = None
            at, now = at + len(first[0]), mode_after(now, first[0])
    return list(found)


def flips(isa: Isa, cases: list[Case], count: int | None, rng: random.Random) -> list[Case]:
    """So many of the one-bit flips, or all. One that grows takes in random bytes."""
    every = [(case, bit) for case in cases for bit in range(8 * len(case[1]))] if count is None else []
    drawn = ((case, rng.randrange(8 * len(case[1]))) for case in rng.choices(cases, k=count or 0))
    found = dict[Case, None]()
    for (mode, encoding), bit in (*every, *drawn):
        code = (int.from_bytes(encoding, "little") ^ 1 << bit).to_bytes(len(encoding), "little") + rng.randbytes(2)
        found[mode, next(isa.in_mode(mode).screen(code))[0]] = None
    return list(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("isa")
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--mode", type=int, default=0, help="1 reads the files as Thumb code")
    parser.add_argument("--sample", type=int, help="of the instructions; all by default")
    parser.add_argument("--flips", type=int, help="how many to draw; all by default")
    parser.add_argument("--states", type=int, default=2, help="for each instruction")
    arguments = parser.parse_intermixed_args()
    isa, rng = isa_named(arguments.isa), random.Random(0)
    cases = instructions(isa, arguments.files or libraries(isa), arguments.mode)
    chosen, wrong = rng.sample(cases, min(arguments.sample or len(cases), len(cases))), 0
    for title, some in (("instructions", chosen), ("flips", flips(isa, cases, arguments.flips, rng))):
        checker = Checker(isa)
        for finding in checker.findings(some, arguments.states):
            print(finding)
        print(f"{title}: " + ", ".join(f"{count:,} {name}" for name, count in checker.counts.items()), flush=True)
        wrong += checker.counts["wrong"]
    raise SystemExit(bool(wrong))


if __name__ == "__main__":
    main()
