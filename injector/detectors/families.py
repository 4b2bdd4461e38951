"""The built-in detectors, and the tables that their families add."""

from collections.abc import Callable, Iterable

from injector.detectors.measured import Measured
from injector.detectors.placement import placement_tables
from injector.results.tables import Table
from propagate.detectors.addresses import ValidAddresses
from propagate.detectors.base import Detector
from propagate.detectors.chains import Chains
from propagate.detectors.control_flow import JumpChecks, PathSignatures
from propagate.detectors.ideal import IdealVariables
from propagate.detectors.instructions import Overflow, ValidOpcodes
from propagate.detectors.loop_bounds import LoopBounds
from propagate.detectors.recomputation import Recomputation
from propagate.detectors.shared_views import SharedViews
from propagate.detectors.timers import Heartbeats, InstructionCount, Watchdog
from propagate.detectors.values.detector import Values

DETECTORS: list[type[Detector]] = [
    # Time, capability and control flow.
    Watchdog,
    Heartbeats,
    InstructionCount,
    LoopBounds,
    ValidAddresses,
    ValidOpcodes,
    Overflow,
    PathSignatures,
    JumpChecks,
    Chains,
    #
    # Values.
    Values,
    SharedViews,
    #
    # Placement.
    IdealVariables,
    Recomputation,
]

TABLES: list[Callable[[Measured], Iterable[Table]]] = [
    # Time, capability and control flow.
    #
    # Values.
    #
    # Placement.
    placement_tables,
]
