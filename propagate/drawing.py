"""Any propagation graph as dot, SVG or GML. Names stay text in each."""

import re
import subprocess
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from propagate.locations import Kind
from propagate.signature import Path
from tracer.errors import BadInput, Failure
from tracer.files import PathName, replacing

_INDEX = re.compile(r"(?<=\[)(?:\d+|\.\.)(?=\])|(?<=\+)0x[0-9a-f]+(?:\.\.)?$")
_FILLS = {
    Kind.VARIABLE: "#fff2cc",
    Kind.REGISTER: "#eeeeee",
    Kind.MEMORY: "#ddebf7",
    Kind.HEAP: "#e2f0d9",
    Kind.EVENT: "#eadcf4",
    Kind.SCHEDULE: "#ffffff",
}
_STROKES = {Path.DATA: ("black", "solid"), Path.ADDRESS: ("#1f5fbf", "dashed"), Path.CONTROL: ("#c55a11", "dotted")}

Attributes = Mapping[str, object]


class Box(NamedTuple):
    location: str
    kind: Kind
    is_root: bool
    tip: str


class Arrow(NamedTuple):
    source: str
    target: str
    kind: Path
    lines: tuple[str, ...]
    width: float = 1


def joined_name(location: str) -> str:
    """What an element is called together with the rest of its array: `table[*].x`."""
    return _INDEX.sub("*", location)


def _quoted(*lines: str) -> str:
    """Lines as a dot string, in which nothing is an escape, an entity or a control character."""
    visible = ("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)
    escapes = str.maketrans({"\\": "\\\\", '"': "&quot;", "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in visible) + '"'


def dot_text(boxes: Iterable[Box], arrows: Iterable[Arrow], caption: Iterable[str]) -> str:
    import pydot

    drawn = pydot.Dot("propagation", label=_quoted(*filter(None, caption), " "), labelloc="t", fontname="Helvetica")
    drawn.set_node_defaults(shape="box", style='"filled,rounded"', fontname="Helvetica")
    drawn.set_edge_defaults(fontname="Helvetica", fontsize=10)
    ids: dict[str, str] = {}
    for box in boxes:
        name = ids[box.location] = f"n{len(ids)}"
        looks: dict[str, Any] = {"label": _quoted(box.location), "tooltip": _quoted(box.tip)}
        looks |= {"color": "red", "penwidth": 2} if box.is_root else {}
        drawn.add_node(pydot.Node(name, fillcolor=_quoted(_FILLS[box.kind]), **looks))
    for arrow in arrows:
        colour, style = map(_quoted, _STROKES[arrow.kind])
        label = _quoted(*(f" {line} " for line in arrow.lines))
        looks = {"label": label, "color": colour, "fontcolor": colour, "style": style, "penwidth": arrow.width}
        drawn.add_edge(pydot.Edge(ids[arrow.source], ids[arrow.target], kind=str(arrow.kind), **looks))
    return drawn.to_string()


def svg_text(dot: str) -> str:
    try:
        drawn = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, encoding="utf-8")
    except FileNotFoundError:
        raise BadInput("SVG needs Graphviz's `dot` program: install Graphviz, or use --dot or --gml") from None
    if drawn.returncode:
        raise Failure(f"Graphviz could not draw the graph: {drawn.stderr.strip()[:200]}")
    return drawn.stdout


def write_text(text: str, path: PathName) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def gml_text(nodes: Mapping[str, Attributes], edges: Iterable[tuple[str, str, Attributes]], **whole: object) -> str:
    import networkx

    written = networkx.MultiDiGraph(**whole)
    written.add_nodes_from(nodes.items())
    for source, target, attributes in edges:
        written.add_edge(source, target, **attributes)
    return "".join(line + "\n" for line in networkx.generate_gml(written))
