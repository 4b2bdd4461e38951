"""The probed variables over time, golden against faulty."""

import io
import os
from typing import Any, NamedTuple

import numpy as np

from propagate.diff import Diff
from propagate.histories import History, Times, histories, is_number
from propagate.runs import Run
from propagate.signature import Corruption
from tracer.binary.variables import Probe
from tracer.errors import BadInput
from tracer.files import PathName, replacing
from tracer.text import printable
from tracer.trace.file import Trace
from tracer.trace.tables import Array

PANELS = 8
FORMATS = ("png", "svg", "pdf")
_GOLDEN = {"color": "#e0a800", "linewidth": 3.5, "label": "golden run (no fault)"}
_FAULTY = {"color": "#1f4e9e", "linewidth": 1.3, "label": "faulty run"}
_INJECTION = {"color": "red", "linestyle": "--", "linewidth": 1, "label": "fault injected"}
_FIRST_ERROR = {"color": "red", "marker": "o", "linestyle": "", "fillstyle": "none", "label": "first wrong value"}
_MARGIN = 0.04


class Panel(NamedTuple):
    name: str
    golden: History
    faulty: History
    error: Corruption | None


def _chosen(found: Diff) -> dict[str, Probe]:
    """The numbers that went wrong, earliest first, and then any others that were asked for by name."""
    comparer, wrong = found.comparer, found.signature.variables
    chosen = wrong | {probe.part.name: probe for probe in comparer.probes.named if probe.part.name not in wrong}
    return {name: probe for name, probe in chosen.items() if is_number(probe.part)}


def panels(found: Diff, golden: Trace, faulty: Trace) -> tuple[list[Panel], int]:
    """The first few, and how many more probed locations went wrong. Locals and further elements come last."""
    chosen, errors = _chosen(found), {node.location: node for node in found.signature.probed}
    firsts = {probe.variable: name for name, probe in reversed(chosen.items())}

    def rank(name: str) -> tuple[bool, bool]:
        variable, is_root = chosen[name].variable, name in errors and errors[name].is_root
        return firsts[variable] != name, variable.address is None and not is_root

    names = sorted(chosen, key=rank)[: 2 * PANELS]
    probes = [chosen[name] for name in names]
    pairs = zip(names, histories(Run.of(golden), probes), histories(Run.of(faulty), probes), strict=True)
    shown = [Panel(name, one, other, errors.get(name)) for name, one, other in pairs if len(other.steps)][:PANELS]
    return shown, len(errors) - sum(panel.error is not None for panel in shown)


def _when(steps: Array, times: Times | None) -> Array:
    """Between two ticks, time goes by evenly, so that what happens within one tick keeps its order."""
    return np.interp(steps, times.ticks, times.values[1 : len(times.ticks) + 1]) if times and times.ticks else steps


def _draw_run(axes: Any, history: History, end: int, times: Times | None, looks: dict[str, Any]) -> None:
    if len(history.steps):
        values = np.append(history.values, history.values[-1]).astype(float)
        axes.plot(_when(np.append(history.steps, end), times), values, drawstyle="steps-post", **looks)


def _caption(panel: Panel) -> str:
    error = panel.error
    if error is None or error.part is None:
        return f"{panel.name}: {'wrong in part' if error else 'never wrong'}"
    golden, faulty = (error.part.format(value.to_bytes(error.part.size, "little")) for value in error.first)
    fate = "still wrong at the end" if error.healed_step is None else "" if error.is_gone else "right again later"
    return f"{panel.name}: first {faulty} instead of {golden}" + f", {fate}" * bool(fate)


def _draw_panel(axes: Any, panel: Panel, found: Diff, ends: tuple[int, int]) -> None:
    clock, signature, error = found.comparer.clock, found.signature, panel.error
    _draw_run(axes, panel.golden, ends[0], clock.golden if clock else None, _GOLDEN)
    _draw_run(axes, panel.faulty, ends[1], signature.times, _FAULTY)
    if signature.activation is not None:
        axes.axvline(_when(np.array(signature.activation), signature.times), **_INJECTION)
    if error and error.part:
        value = error.part.number(error.first.faulty.to_bytes(error.part.size, "little"))
        axes.plot(_when(np.array(error.first_step), signature.times), float(value or 0), markersize=9, **_FIRST_ERROR)
    axes.set_title(printable(_caption(panel)), loc="left", fontsize=10, parse_math=False)
    axes.margins(y=0.15)
    axes.grid(alpha=0.25)


def _zoom(axes: Any, shown: list[Panel], found: Diff) -> None:
    """Leave out the start and the end of the run, in which none of the variables changes."""
    steps = [
        int(step)
        for panel in shown
        for run in (panel.golden, panel.faulty)
        for step in run.steps[[0, -1][: len(run.steps)]]
    ]
    first, last = min(found.signature.activation or steps[0], *steps), max(steps)
    margin = max((last - first) * _MARGIN, 2)
    axes.set_xlim(first - margin, last + 2 * margin)
    axes.xaxis.set_major_formatter("{x:,.0f}")


def write_plot(found: Diff, golden: Trace, faulty: Trace, path: PathName, title: str = "") -> None:
    """The file's extension gives its format."""
    form = os.path.splitext(path)[1][1:].lower()
    if form not in FORMATS:
        raise BadInput(f"cannot tell which format {path} should have: end its name in .png, .svg or .pdf")
    from matplotlib.figure import Figure

    shown, others = panels(found, golden, faulty)
    figure, clock = Figure(figsize=(10, 1.6 + 1.35 * len(shown)), layout="constrained"), found.comparer.clock
    note = f"Also wrong, and not drawn: {others:,} more. Pick variables with --probe." * bool(others)
    lines = [
        title,
        note if shown else "Nothing to draw: that takes a number with debug information (-g), written whole.",
    ]
    figure.suptitle("\n".join(printable(line) for line in lines if line), fontsize=11, parse_math=False)
    if shown:
        column = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
        for axes, panel in zip(column, shown, strict=True):
            _draw_panel(axes, panel, found, (golden.summary.steps, faulty.summary.steps))
        unit = f"the program's clock, {clock.name}" if clock else "instructions executed"
        column[-1].set_xlabel(printable(f"time ({unit})"), parse_math=False)
        if not clock:
            _zoom(column[-1], shown, found)
        key = {line.get_label(): line for axes in column for line in axes.lines}
        figure.legend(key.values(), key.keys(), loc="outside lower center", ncols=len(key), frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format=form, dpi=100)
    with replacing(path) as file:
        file.write(picture.getvalue())
