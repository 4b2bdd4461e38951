"""Comparing runs thread by thread.

The faulty run's turns are taken in their order, each beside as many steps of the golden twin as it needs. The golden
turns that are passed over on the way wait in memory.
"""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from propagate.engine import lockstep, state
from propagate.engine.comparison import SIDES, STACK_SIZE, Comparison, Setting, Strand, main_stack
from propagate.engine.findings import Findings, Threads
from propagate.engine.lifetimes import end_thread, give_way, go_alone, start_twins
from propagate.engine.rows import NEVER, Table
from propagate.engine.sources import KIND_BITS
from propagate.engine.state import FAULTY, GOLDEN
from propagate.engine.turns import Census, Cutter, Turn, shared_start
from tracer.compiled import Array
from tracer.process import Mapping

_SMALLEST_STACK = 16 << 10  # taken for one that the program has made of its own data


@dataclass(eq=False)
class _Thread:
    numbers: tuple[int | None, int | None]  # in each run that has it
    strand: Strand
    parked: Array = field(default_factory=lambda: np.zeros(1, state.THREAD))
    children: list[int | None] = field(default_factory=lambda: [None, None])  # that each run's turn ends by making
    has_started: bool = False


def _date_schedule(found: Findings) -> Findings:
    """The schedule is a location from when it first makes another one wrong, and else not at all."""
    schedule, edges, totals = found.locations[state.SCHEDULE], found.edges, found.edge_totals(state.DIRECT)
    effects, is_cause = totals[totals["source"] == state.SCHEDULE], edges["target"] == state.SCHEDULE
    schedule["errors"] = len(effects) > 0
    if not len(effects):
        return found._replace(edges=edges[~is_cause])
    first = effects[effects["first_step"].argmin()]
    schedule["first_instruction"] = found.locations["first_instruction"][first["target"]]
    schedule["first_step"] = schedule["healed_step"] = edges["first_step"][is_cause] = first["first_step"]
    return found if is_cause.any() else _blame_fault(found)


def _blame_fault(found: Findings) -> Findings:
    """A fault can reorder the threads with no branch, as a wake-up that fails does."""
    steps = found.locations["first_step"]
    roots = np.flatnonzero(found.locations["root"] * (steps <= steps[state.SCHEDULE]))
    roots = roots[roots != state.SCHEDULE]
    if not len(roots):
        return found
    edges = np.zeros(2, state.EDGES)
    edges["sources"], edges["target"] = -(roots[steps[roots].argmin()] << KIND_BITS | state.CONTROL), state.SCHEDULE
    edges["level"], edges["count"], edges["first_step"] = (state.DIRECT, state.PROBED), 1, steps[state.SCHEDULE]
    return found._replace(edges=np.concatenate([found.edges, edges], dtype=state.EDGES))


class ThreadedComparison(Comparison):
    def __init__(self, setting: Setting, golden: Census) -> None:
        super().__init__(setting)
        self._censuses = golden, Census.of(setting.runs[FAULTY].outlines()).after(golden)
        self._ends = [census.ends() for census in self._censuses]
        self._lineages = [census.lineages() for census in self._censuses]
        self._numbers = [{lineage: number for number, lineage in lineages.items()} for lineages in self._lineages]
        self._golden_turns = Cutter(setting.runs[GOLDEN].code, setting.isa.stack_word).turns(self._chunks(GOLDEN))
        self._queues: dict[int, deque[Turn]] = defaultdict(deque)  # by golden number
        self._behind: dict[int, int] = {}  # the next golden step of each parked thread that is within a turn
        self._own = self._state.view(np.uint8)[: state.THREAD.itemsize]
        self._current = _Thread((0, 0), self._strand)
        self._threads: dict[tuple[int, ...], _Thread] = {(): self._current}  # the live ones, by lineage
        self._made: set[tuple[int, ...]] = {()}
        self._stacks: list[Mapping] = []
        self._now = 0
        self._early_writes = Table(self._state["early_writes"], state.EARLY_WRITE, 1 << 12)
        self._locations.rows["probed"][state.SCHEDULE] = True
        self._state[["threaded", "caught_up", "horizon"]] = True, True, NEVER
        self._state["thread_locals"], self._state["delay"]["kind"] = setting.atlas.thread_locals, state.UNSEEN

    def finish(self) -> Findings:
        faulty = self._censuses[FAULTY]
        shared = shared_start(self._setting.runs[GOLDEN].chunks(), faulty.first_step, self._renumbered())
        cutter = Cutter(self._setting.runs[FAULTY].code, self._setting.isa.stack_word, faulty.first_step)
        for turn in cutter.turns(chain(shared, self._chunks(FAULTY))):
            self._take_faulty_turn(turn)
        last = self._current
        self._finish_others(last)
        self._switch_to(last)
        only = [
            [
                number
                for number, lineage in self._lineages[run].items()
                if lineage in self._made and lineage not in other
            ]
            for run, other in ((GOLDEN, self._numbers[FAULTY]), (FAULTY, self._numbers[GOLDEN]))
        ]
        found = _date_schedule(self._findings(faulty.first_step))
        return found._replace(mappings=found.mappings + self._stacks[::-1], threads=Threads(faulty.switches, *only))

    def _renumbered(self) -> Array:
        """An idle `rep` has the identity of a busy one, and other lanes."""
        golden, faulty = (one.facts["identity"] ^ one.code.instructions["idle"] for one in self._setting.studied)
        order = faulty.argsort(kind="stable").astype(np.int32)
        return order[faulty[order].searchsorted(golden).clip(max=len(order) - 1)]

    def _make_room(self) -> None:
        table, room = self._early_writes, self._room
        if table.count + room >= table.capacity:
            own = self._step(GOLDEN) if self._has_steps(self._current, GOLDEN) else NEVER
            oldest = min(self._state["horizon"][0], own)
            table.keep(table.rows["steps"].max(axis=1) >= oldest)
            table.reserve(table.count + room)  # so that this stays linear
        table.reserve(room)
        super()._make_room()

    def _step(self, run: int) -> int:
        return int(sum(self._state[SIDES[run]][["first_step", "offset"]].item()))

    def _is_over(self, run: int) -> bool:
        side = self._state[SIDES[run]]
        return bool(side["offset"][0] == side["count"][0])

    def _park(self) -> None:
        give_way(self._address)
        self._current.parked.view(np.uint8)[:] = self._own
        if (number := self._current.numbers[GOLDEN]) is not None and not self._is_over(GOLDEN):
            self._behind[number] = self._step(GOLDEN)

    def _switch_to(self, thread: _Thread) -> None:
        if thread is not self._current:
            self._park()
            self._resume(thread)

    def _resume(self, thread: _Thread) -> None:
        self._current, self._strand, self._own[:] = thread, thread.strand, thread.parked.view(np.uint8)
        if (number := thread.numbers[GOLDEN]) is not None:
            self._behind.pop(number, None)
        parked = [other.parked.ctypes.data for other in self._threads.values() if other is not thread]
        self._point_to(parked=np.array(parked, np.int64))
        self._state["parked_count"] = len(parked)
        self._set_horizon()

    def _set_horizon(self) -> None:
        own = self._current.numbers[GOLDEN]
        queued = (turns[0].chunk.first_step for number, turns in self._queues.items() if number != own)
        self._state["horizon"] = min(chain(self._behind.values(), queued), default=NEVER)

    def _next_golden_turn(self, number: int) -> Turn:
        while number not in self._queues:
            turn = next(self._golden_turns)
            self._queues[turn.chunk.thread].append(turn)
        turn = self._queues[number].popleft()
        if not self._queues[number]:
            del self._queues[number]
        return turn

    def _load(self, run: int, turn: Turn) -> None:
        thread, side, isa = self._current, self._state[SIDES[run]], self._setting.isa
        thread.strand.feeds[run].load(turn.chunk)
        thread.children[run] = turn.child
        if run == GOLDEN:
            side["ended"] = turn.end_step == self._ends[GOLDEN][turn.chunk.thread]
            self._state["thread_pointer"] = turn.last_registers[isa.thread_word]
            self._set_horizon()

    def _note_births(self) -> None:
        """A thread is made as soon as either run has made it."""
        creator = self._current
        for run, child in enumerate(creator.children):
            if child is None or not self._is_over(run):
                continue
            creator.children[run], lineage = None, self._lineages[run][child]
            if lineage not in self._made:
                self._make_thread(lineage)
            if run == FAULTY and lineage in self._threads:
                shadows = creator.strand.registers
                is_wrong = shadows["wrong"] | shadows["written"][:, FAULTY] != 0
                self._threads[lineage].strand.registers["link"] = shadows["link"] * is_wrong

    def _make_thread(self, lineage: tuple[int, ...]) -> None:
        creator, made_in = self._current, self._state.copy()[0]
        golden, faulty = (numbers.get(lineage) for numbers in self._numbers)
        self._park()
        self._own[:] = 0
        thread = _Thread((golden, faulty), Strand(self._state, self._setting))
        self._state[["thread", "branch"]] = faulty or golden, made_in["branch"] * made_in["apart"]
        for feed, name in zip(thread.strand.feeds, SIDES, strict=True):
            feed.idle(self._now, made_in[name]["previous"])
        thread.parked.view(np.uint8)[:] = self._own
        self._threads[lineage] = thread
        self._made.add(lineage)
        self._resume(creator)

    def _find_stack(self, run: int, turn: Turn) -> None:
        top, mappings = int(turn.chunk.registers[self._setting.isa.stack_word]), self._mappings[run]
        if not turn.chunk.thread:
            self._state[["stack_start", "stack_end"]] = main_stack(turn.chunk.mappings)
            return
        holder = next((one for one in reversed(mappings) if one.permissions and one.start < top <= one.end), None)
        start = max(holder.start, top - STACK_SIZE) if holder and not holder.name else top - _SMALLEST_STACK
        self._state[["stack_start", "stack_end"]] = start, top
        if holder and not holder.name:
            self._stacks.append(holder._replace(name=f"[stack:{self._state['thread'][0]}]"))

    def _has_steps(self, thread: _Thread, run: int) -> bool:
        return thread.numbers[run] in self._ends[run]

    def _take_faulty_turn(self, turn: Turn) -> None:
        number, faulty = turn.chunk.thread, self._censuses[FAULTY]
        thread = self._threads[lineage := self._lineages[FAULTY][number]]
        self._switch_to(thread)
        self._now, is_last = turn.chunk.first_step, turn.end_step == faulty.end_step
        exits = faulty.exits.get(number) == turn.end_step - 1 and not is_last
        self._load(FAULTY, turn)
        self._state["judges_ends"] = self._setting.both_exit or not is_last
        if not self._has_steps(thread, GOLDEN):
            self._run_alone(FAULTY, turn)
        else:
            self._state["faulty"]["ended"] = exits or is_last
            if not thread.has_started:
                self._start_twins(turn)
            self._run()
        self._now = turn.end_step
        if exits:
            end_thread(self._address)
            del self._threads[lineage]

    def _start_twins(self, faulty: Turn) -> None:
        golden, word = self._next_golden_turn(self._current.numbers[GOLDEN] or 0), self._setting.isa.stack_word
        self._current.has_started = True
        self._load(GOLDEN, golden)
        self._find_stack(GOLDEN, golden)
        self._state["stack_shift"] = faulty.chunk.registers[word] - golden.chunk.registers[word]
        self._make_room()
        start_twins(self._address, golden.chunk.registers, faulty.chunk.registers)

    def _run(self) -> None:
        """To the end of the faulty run's turn."""
        thread = self._current
        while self._advance() == lockstep.NEEDS_GOLDEN:
            self._now = self._step(FAULTY)
            self._note_births()
            turn = self._next_golden_turn(thread.numbers[GOLDEN] or 0)
            self._behind[turn.chunk.thread] = turn.chunk.first_step
            self._run_golden_only(turn.chunk.first_step)
            self._switch_to(thread)
            self._behind.pop(turn.chunk.thread, None)
            self._load(GOLDEN, turn)
        self._note_births()

    def _run_golden_only(self, end: int) -> None:
        """The turns before this step of the threads that the faulty run never makes."""
        for number in [*self._queues]:
            thread = self._threads.get(self._lineages[GOLDEN][number])
            while thread and thread.numbers[FAULTY] is None and number in self._queues:
                if self._queues[number][0].chunk.first_step > end:
                    break
                self._take_golden_turn(thread)

    def _take_golden_turn(self, thread: _Thread) -> None:
        self._switch_to(thread)
        self._load(GOLDEN, turn := self._next_golden_turn(thread.numbers[GOLDEN] or 0))
        thread.strand.feeds[FAULTY].idle(self._now, self._state["faulty"]["previous"][0])
        self._state["judges_ends"] = True
        self._run_alone(GOLDEN, turn)
        if self._censuses[GOLDEN].exits.get(turn.chunk.thread) == turn.end_step - 1:
            del self._threads[self._lineages[GOLDEN][turn.chunk.thread]]

    def _run_alone(self, run: int, turn: Turn) -> None:
        """What a thread with no twin has written is judged after each turn."""
        if not self._current.has_started:
            self._current.has_started = True
            self._find_stack(run, turn)
        for name in SIDES:
            self._state[name]["ended"] = True
        self._state["parting"]["faulty_length"] = self._state["faulty"]["done"] + self._state["faulty"]["offset"]
        self._order()
        self._make_room()
        go_alone(self._address)
        self._advance()
        self._note_births()

    def _finish_others(self, last: _Thread) -> None:
        """The threads that the end of the faulty run cut off. If both runs exit, their twins go on to their ends."""
        both_exit, finished = self._setting.both_exit, {last}
        while others := [one for one in self._threads.values() if one not in finished]:
            finished.update(others)
            for thread in (one for one in others if self._has_steps(one, GOLDEN)):
                if self._has_steps(thread, FAULTY):
                    self._switch_to(thread)
                    thread.strand.feeds[FAULTY].idle(self._now, self._state["faulty"]["previous"][0])
                    self._state[["judges_ends", "drains"]] = both_exit, both_exit
                    self._state["faulty"]["ended"] = True
                    self._state["golden"]["ended"] |= not both_exit
                    self._run()
                    continue
                end = self._ends[GOLDEN][thread.numbers[GOLDEN] or 0]
                while both_exit and thread.strand.feeds[GOLDEN].end_step < end:
                    self._take_golden_turn(thread)
