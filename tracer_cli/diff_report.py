"""The wording of `tracer diff`."""

from collections.abc import Iterator, Sequence
from functools import partial

from propagate.campaign_graph import UNNAMED
from propagate.diff import Diff
from propagate.graph import Graph, readable_graph, variable_graph, whole_graph
from propagate.locations import Kind
from propagate.outcome import Outcome
from propagate.signature import Corruption, Link, Parting
from tracer.binary.variables import Part
from tracer.isa import isa_named
from tracer.process import End
from tracer.text import some
from tracer.trace.file import Trace
from tracer_cli.terminal import column_widths, counted

_PARTINGS, _LINKS, _OTHERS, _SOURCES, _CONTEXT_BYTES = 3, 14, 8, 3, 24
_NO_DIFFERENCE = "No difference: the runs execute the same instructions on the same values."
_NO_THREAD_DIFFERS = "No difference, other than perhaps in the order of the threads and in how they waited."


_some = partial(some, most=_OTHERS)


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Aligned columns. A row of one cell runs across them."""
    widths = column_widths(row for row in rows if len(row) > 1)
    for row in rows:
        yield ("  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=False))).rstrip()


def _value(value: int, part: Part | None) -> str:
    return part.format(value.to_bytes(part.size, "little")) if part else hex(value)


def _change(node: Corruption) -> str:
    if node.kind == Kind.SCHEDULE:
        return "another order of threads"
    if node.kind == Kind.EVENT and not node.size:
        return f"{node.first.golden:,} -> {counted(node.first.faulty, 'time')}"
    what = "argument " if node.kind == Kind.EVENT else "in part " * node.is_fragment
    return what + " -> ".join(_value(value, node.part) for value in node.first)


def _number(number: float, sign: str = "") -> str:
    return f"{number:{sign},}" if isinstance(number, int) and abs(number) < 1 << 32 else f"{number:{sign}.6g}"


def _off_by(node: Corruption) -> str:
    first, most = node.off_by(node.first), node.off_by(node.greatest)
    if first is None or node.kind == Kind.EVENT:
        return ""
    return _number(first, "+") + (f", at most {_number(most, '+')}" if most and node.greatest != node.first else "")


def _wrong_for(node: Corruption) -> str:
    if node.kind in (Kind.EVENT, Kind.SCHEDULE):
        return ""
    time = counted(node.wrong_steps, "step") if node.clock_wrong is None else _number(node.clock_wrong)
    return f"{time}, {'to the end' if node.healed_step is None else 'gone' if node.is_gone else 'healed'}"


class Report:
    def __init__(self, found: Diff, golden: Trace, faulty: Trace) -> None:
        self._found, self._golden, self._faulty = found, golden, faulty
        self._signature, self._program = found.signature, found.program
        self._faults = faulty.summary.trial.faults if faulty.summary.trial else ()

    def _verdict(self) -> str:
        outcome, detail = self._found.verdict
        return f"{outcome} ({detail})" if detail else str(outcome)

    def title(self) -> str:
        return f"{'; '.join(fault.fault for fault in self._faults) or 'no fault'}: {self._verdict()}"

    def lines(self, whole: bool) -> Iterator[str]:
        yield from (f"{label + ':':13}{text}" if label else f"{'':13}{text}" for label, text in self._summary())
        if not self._signature.location_count and not self._signature.parting_count:
            yield _NO_THREAD_DIFFERS if self._signature.is_threaded else _NO_DIFFERENCE
        for section in (self._locations(whole), self._partings(), self._chain(), self._limits()):
            if lines := list(section):
                yield from ("", *lines)

    def _place(self, pc: int, thread: int | None = None) -> str:
        line, function = self._program.line_at(pc), self._program.source_function_at(pc)
        place = f"{line} in {function}" if line and function else self._program.describe(pc)
        return place if thread is None else f"thread {thread}, {place}"

    def _summary(self) -> Iterator[tuple[str, str]]:
        found = self._found
        for fault in self._faults:
            yield "Fault", fault.fault
        yield "Outcome", self._verdict()
        if found.latency is not None:
            cause = [str(found.ending.cause)] if found.ending.cause else []
            cause += [f"address {found.ending.address:#x}"] if found.ending.address is not None else []
            yield "", ", ".join([*cause, f"{counted(found.latency, 'step')} after the fault"])
        if found.wrong_output:
            name, offset = found.wrong_output
            yield "", f"byte {offset:,} of {name} is the first wrong one"
            yield "", f"golden {self._excerpt(self._golden)}"
            yield "", f"faulty {self._excerpt(self._faulty)}"
        if first := self._signature.first:
            yield (
                "First error",
                f"{first.location} {_change(first)}, step {first.first_step:,}, {self._place(first.pc, first.thread)}",
            )
        lone = {"golden": self._signature.only_golden_threads, "faulty": self._signature.only_faulty_threads}
        for run, threads in lone.items():
            if threads:
                yield "Threads", f"only in the {run} run: {_some([*map(str, threads)])}"

    def _excerpt(self, trace: Trace) -> str:
        """The line around the first wrong byte."""
        assert self._found.wrong_output
        name, offset = self._found.wrong_output
        if name not in trace.outputs:
            return "has no such file"
        data = trace.outputs[name]
        start = max(data.rfind(b"\n", 0, offset) + 1, offset - _CONTEXT_BYTES)
        line = data[start:offset] + b"".join(data[offset : offset + _CONTEXT_BYTES].partition(b"\n")[:2])
        return repr(line)[1:] + ", and ends there" * (offset == len(data))

    def _locations(self, whole: bool) -> Iterator[str]:
        signature = self._signature
        variables = sum(node.kind not in UNNAMED for node in signature.probed)
        comparer = self._found.comparer
        if not signature.location_count:
            return
        if whole:
            graph = whole_graph(signature)
        else:
            graph = (
                variable_graph(signature)
                if variables or comparer.probes.patterns
                else readable_graph(signature, _OTHERS)
            )
        others = signature.location_count - variables
        probed = counted(variables, "probed location" if comparer.probes.patterns else "variable")
        yield f"What went wrong: {probed}, and {others:,} of the registers and other places"
        when = f"{comparer.clock.name}" if comparer.clock else "step"
        header = "location", when, "where", "golden -> faulty", "off by", "errors", "wrong for", "from"
        yield from _table([header, *self._location_rows(graph)])
        if len(graph.nodes) < signature.location_count:
            yield "  (--all lists every location)"

    def _location_rows(self, graph: Graph) -> Iterator[Sequence[str]]:
        sources = {node.location: ["the fault"] * node.is_root for node in graph.nodes}
        for edge in graph.edges:
            if edge.source != edge.target:
                sources[edge.target].append(f"{edge.source} ({edge.kind})")
        for node in graph.nodes:
            blamed = sources[node.location]
            when = _number(node.first_step if node.clock_first is None else node.clock_first)
            yield (
                node.location, when, self._place(node.pc, node.thread), _change(node), _off_by(node),
                f"{node.errors:,}", _wrong_for(node),
                ", ".join(blamed[:_SOURCES] + ["..."] * (len(blamed) > _SOURCES)),
            )  # fmt: skip

    def _partings(self) -> Iterator[str]:
        signature = self._signature
        if not signature.parting_count:
            yield from ["Control flow never parted."] * bool(signature.location_count)
            return
        listed = signature.partings[:_PARTINGS]
        yield f"Control flow parted {counted(signature.parting_count, 'time')}"
        yield from map(self._parting, listed)
        last = [parting for parting in signature.partings[_PARTINGS:] if not parting.met][:_OTHERS]
        if more := signature.parting_count - len(listed) - len(last):
            yield f"  ... {more:,} more"
        yield from map(self._parting, last)

    def _parting(self, parting: Parting) -> str:
        parted, met = parting.parted, parting.met
        how = "by the schedule; " * parting.by_schedule + "lost in a wild jump; " * parting.lost
        start = f"  step {parted.faulty_step:,}, {self._place(parted.pc, parting.thread)}: {how}"
        if met is None or parting.lengths is None:
            return start + "never met again"
        golden, faulty = parting.lengths
        return start + f"met again at {self._place(met.pc)}, after {counted(faulty, 'step')} (golden: {golden:,})"

    def _interest(self, link: Link) -> int:
        """Lower for what a reader would sooner see."""
        if link.kind in (Kind.VARIABLE, Kind.HEAP, Kind.SCHEDULE):
            return 0
        if self._program.own_code().holds(link.pc):
            return 1 if link.is_branch else 2
        return 3

    def _shown(self, chain: list[Link]) -> set[int]:
        """Both ends, the output byte's store, and as many as fit of the rest."""
        latest = {link.pc: n for n, link in enumerate(chain)}
        earliest = {link.pc: n for n, link in reversed([*enumerate(chain)])}
        candidates = sorted({*earliest.values(), *latest.values()})  # of a loop, only the first and last rounds
        shown = {0, len(chain) - 2, len(chain) - 1}
        for interest in range(4):
            more = [n for n in candidates if self._interest(chain[n]) == interest and n not in shown]
            room = _LINKS - len(shown)
            if len(more) > room:
                return shown | ({*more[: room // 2], *more[len(more) - room // 2 :]} if interest < 3 else set())
            shown |= set(more)
        return shown

    def _chain(self) -> Iterator[str]:
        chain, isa = self._found.chain, isa_named(self._faulty.summary.launch.isa)
        if not chain:
            return
        goal = {Outcome.SDC: "the wrong byte", Outcome.CRASH: "the crash"}.get(self._found.verdict.outcome, "the end")
        origin = "schedule" if chain[0].kind == Kind.SCHEDULE else "fault"
        yield f"From the {origin} to {goal}"
        rows: list[Sequence[str]] = [("step", "where", "instruction", "by", "wrote")]
        shown, skipped = self._shown(chain), 0
        for number, link in enumerate(chain):
            skipped += link.omitted + (number not in shown)
            if number in shown:
                rows += [(f"... {skipped:,} more",)] * bool(skipped)
                text = isa.in_mode(link.mode).text(link.encoding, link.pc) if link.encoding else "(cannot be fetched)"
                place = self._place(link.pc, link.thread)
                rows.append((f"{link.step:,}", place, text, link.path or origin, self._written(link)))
                skipped = 0
        yield from _table(rows)

    def _written(self, link: Link) -> str:
        if link.location is None:
            return self._found.wrong_output.output if self._found.wrong_output else ""
        if link.kind == Kind.SCHEDULE:
            return "the threads ran in another order"
        if link.is_branch:
            return f"went to {self._place(link.faulty)}"
        right = "" if link.golden is None else f", not {_value(link.golden, link.part)}"
        return f"{link.location} = {_value(link.faulty, link.part)}{right}"

    def _gaps(self) -> Iterator[str]:
        gaps = self._found.gaps
        if missing := [gap.variable for gap in gaps if gap.lines is None]:
            yield f"Optimised out, or kept where it cannot be followed: {_some(missing)}."
        partly = [(name, lines) for name, lines in gaps if lines]
        yield from (f"{name} is optimised out at {_some([*map(str, lines)])}." for name, lines in partly[:_OTHERS])
        if partly[_OTHERS:]:
            yield f"So in places are {_some([name for name, _ in partly[_OTHERS:]])}."

    def _limits(self) -> Iterator[str]:
        partings, scope = self._signature.partings, self._faulty.summary.scope
        if not all(parting.met for parting in partings) and self._found.ending.kind != End.EXIT:
            yield "What the runs wrote after they last parted is not judged, because they never met again."
        if scope != type(scope)():
            yield "Only the steps that were recorded with their operands are compared."
        if not self._found.comparer.probes.has_debug_information:
            yield f"{self._program.executable.name} has no debug information: build it with -g to see its variables."
        yield from self._gaps()
        if self._signature.edges_cut:
            yield "Some edges are missing: a value came from too many locations to keep them all."
