"""Recording a guest, flipping a bit of one of its variables, and comparing the two runs."""

import numpy as np

from injector.inject import inject
from propagate.diff import diff
from propagate.locations import Kind
from tracer.binary.program import Program
from tracer.binary.variables import Variables


def first_write(golden, variable):
    """The first step that changes a variable."""
    address = Program.of(golden).resolve(variable)
    for chunk in golden.chunks():
        for cell in np.flatnonzero((chunk.cells["where"] == address) & (chunk.cells["before"] != chunk.cells["after"])):
            return chunk.first_step + int(chunk.first_cells.searchsorted(cell, "right")) - 1
    raise AssertionError(f"{variable} is never written")


def flipped(golden, variable, bit):
    fault = f"dest:step={first_write(golden, variable)},operand=mem,bit={bit}"
    return inject(golden, golden.path.with_name("faulty"), [fault])


def flip_diff(golden, variable, bit, *probes):
    return diff(golden, flipped(golden, variable, bit), probes)


def global_diff(golden, variable, bit):
    """With only the globals probed."""
    return flip_diff(golden, variable, bit, *(one.name for one in Variables.of(golden).all if not one.function))


def variables(found):
    return {node.location: node for node in found.signature.probed if node.kind == Kind.VARIABLE}


def variable_edges(found):
    return {
        (edge.source, edge.target, edge.kind) for edge in found.signature.probed_edges if edge.source != edge.target
    }
