"""What `tracer graph` puts out besides its tables: progress, warnings, JSON and files."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from injector.graph import Graphs
from injector.results.file import Results
from injector.signatures import Progress
from propagate.campaign_graph import CampaignGraph
from propagate.campaign_graph_files import as_csv, as_gml, as_object
from propagate.campaign_graph_picture import as_dot, heaviest
from propagate.drawing import svg_text, write_text
from tracer.errors import BadInput
from tracer.files import refuse_overwriting
from tracer_cli.progress import new_bar
from tracer_cli.terminal import counted, say

_LONGEST_NAME = 80


class Bar:
    def __init__(self) -> None:
        self.latest = Progress(0, 0, 0)
        self._bar = new_bar() if sys.stderr.isatty() else None
        self._task = self._bar and self._bar.add_task("")

    def show(self, progress: Progress) -> None:
        self.latest = progress
        if self._bar:
            self._bar.start()
            text = f"{progress.done:,} of {progress.total:,} trials run again"
            self._bar.update(self._task, total=progress.total, completed=progress.done, description=text, refresh=True)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()


def warn(results: Results, graphs: Graphs, progress: Progress) -> None:
    if not results.is_finished:
        say(f"{results.path} is unfinished, so its rates are biased: the same `tracer campaign` command resumes it")
    if progress.total < progress.population:
        say(f"Counts are from a sample of {progress.total:,} of the {progress.population:,} trials")
    if "encoding" in graphs.models and len(graphs.models) > 1:
        say("These rates pool whole-run encoding faults with others, which are counted differently: graph them apart")
    if incomplete := graphs.whole.incomplete:
        say(
            f"In {counted(incomplete, 'trial')} a value had too many sources to keep, so some edges' counts are too low"
        )


def json_object(graphs: Graphs) -> dict[str, Any]:
    each = {"each": [*map(as_object, graphs.each)]} if graphs.each else {}
    return as_object(graphs.whole) | each | ({} if graphs.analysis is None else {"analysis": graphs.analysis})


def _suffixes(graphs: list[CampaignGraph]) -> Iterator[str]:
    """For file names: the locations come from the binary, and two may differ only in what a name cannot hold."""
    taken: set[str] = set()
    for number, graph in enumerate(graphs, 1):
        name = re.sub(r"\W+", "_", graph.origin or "", flags=re.ASCII).strip("_")[:_LONGEST_NAME]
        yield f"-{name}-{number}" if name.lower() in taken else f"-{name}"
        taken.add(name.lower())


class Files:
    """It checks what it can at once, since the trials may take long."""

    def __init__(self, paths: dict[str, str], limit: int | None, results: Results) -> None:
        self._paths, self._limit = paths, limit
        inputs = [results.path, *(experiment.settings["golden"] for experiment in results.experiments)]
        refuse_overwriting(paths.values(), inputs)
        for path in paths.values():
            if not Path(path).parent.is_dir() or Path(path).is_dir():
                raise BadInput(f"cannot write {path}: name a file in a folder that exists")
        if "svg" in paths:
            svg_text("digraph {}")

    def _text(self, kind: str, graph: CampaignGraph) -> str:
        if kind in ("gml", "csv"):
            return (as_gml if kind == "gml" else as_csv)(graph)
        dot = as_dot(graph, self._limit)
        return svg_text(dot) if kind == "svg" else dot

    def write(self, graphs: Graphs) -> None:
        for kind, path in self._paths.items():
            write_text(self._text(kind, graphs.whole), path)
            stem, extension = os.path.splitext(path)
            for graph, suffix in zip(graphs.each, _suffixes(graphs.each), strict=True):
                write_text(self._text(kind, graph), stem + suffix + extension)
        if self._paths.keys() & {"dot", "svg"} and (notes := heaviest(graphs.whole, self._limit)[1]):
            say(f"The picture is not whole. {' '.join(notes)} --edges N or --all draws more.")
