"""A plan on one golden run, checked and with its fault space counted."""

import dataclasses
import hashlib
import os
from functools import cache, partial
from importlib.metadata import version

from injector.campaign.plan import MOST_SAMPLED, Plan
from injector.criteria import Judge
from injector.faults import read_fault_file
from injector.faults.custom import Model, load_model
from injector.golden import Golden
from injector.results.checks import EXPERIMENT_SPAN
from injector.results.writer import Settings
from injector.spaces.base import ClassedSpace, Space
from injector.spaces.call import CallSpace
from injector.spaces.cells import code_targets
from injector.spaces.every_step import EveryStepSpace
from injector.spaces.listed import ListedSpace
from injector.spaces.models import SPACES
from injector.spaces.pairs import PairSpace
from tracer.errors import BadInput
from tracer.files import PathName
from tracer.trace.file import Trace

_STEPS_A_SHARD = 100_000_000  # were every trial to run in full
_SHARD_SIZES = 8, 4096


class Experiment:
    def __init__(self, golden: Trace, plan: Plan) -> None:
        self.golden, self.plan = Golden(golden, plan.simulator, plan.swaps), plan
        self.shortcuts = plan.shortcuts and self.golden.can_restore
        self._hang_steps = Judge(self.golden, plan.criteria).hang_steps
        program, names_code = self.golden.program, plan.targets and plan.model not in ("var", "arg", "ret", "syscall")
        code = code_targets(self.golden, plan) if plan.model in ("reg", "mem") else names_code and plan.targets
        self.selection = program.select(code) if code else program.own_code()
        self.faults = ", ".join(plan.targets) or self.selection.description  # what the faults are in
        self._custom = load_model(plan.custom_model)
        self._list_digest: str | None = None
        self.space = self._listed_space(plan.fault_file) if plan.fault_file else self._model_space(plan.model or "")
        self.classes = self.space.classes if isinstance(self.space, ClassedSpace) else None
        if (self.classes or self.space.size) > EXPERIMENT_SPAN:
            raise BadInput(f"{self.space.size:,} faults are more than a results file can number: narrow --target")
        least, most = _SHARD_SIZES
        factor = self.space.shard_factor if self.shortcuts else 1
        self.shard_size = factor * min(max(_STEPS_A_SHARD // self.golden.steps, least), most)

    def _model_space(self, model: str) -> Space:
        custom, prunes = self._custom, self.shortcuts and not self.plan.pairs
        if custom and model == custom.model:
            space = self._custom_space(custom, prunes)
        elif model in SPACES:
            space = SPACES[model](self.golden, self.plan, self.selection, prunes)
        else:
            known = ", ".join([*SPACES, *([custom.model] if custom else [])])
            raise BadInput(f"a campaign's model is one of {known}, not {model}")
        if not space.size:
            raise BadInput(f"there are no {model} faults in {self.faults}: the golden run does not reach it")
        if isinstance(space, CallSpace) and space.left_out:
            self.faults += f", less what the debug information does not place in {', '.join(space.left_out):.200}"
        return self._pair_space(space) if self.plan.pairs else space

    def _custom_space(self, model: type[Model], prunes: bool) -> Space:
        if self.plan.errors or self.plan.triggers:
            raise BadInput(f"{model.model} faults take no errors or triggers: its method `space` lists them")
        return EveryStepSpace(self.golden, self.selection, cache(partial(model.faults_at, self.golden)), prunes)

    def _pair_space(self, single: Space) -> Space:
        space = PairSpace(self.golden, single, self._custom)
        if not space.pairs:
            raise BadInput(f"there is only one {self.plan.model} fault in {self.faults}, and a pair takes two")
        if space.pairs > MOST_SAMPLED and not (self.plan.sample or self.plan.margin):
            raise BadInput(f"there are {space.pairs:,} pairs in {self.faults}: give --sample or --margin")
        return space

    def _listed_space(self, path: PathName) -> Space:
        if not (lines := dict(read_fault_file(path, self._custom))):
            raise BadInput(f"{path} lists no faults")
        trials, labels = list(lines.values()), [f"{path}, line {number}: " for number in lines]
        self.faults = os.path.basename(path)
        self._list_digest = hashlib.sha256(ascii([list(map(str, trial)) for trial in trials]).encode()).hexdigest()
        return ListedSpace(self.golden, trials, labels, self.shortcuts)

    def settings(self) -> Settings:
        golden, plan, criteria = self.golden, self.plan, self.plan.criteria
        chosen = ("name", "model", "errors", "triggers", "pairs", "sample", "margin", "seed", "probes", "clock")
        return {
            "golden_digest": golden.trace.digest,
            **{name: getattr(plan, name) for name in chosen},
            "targets": sorted(plan.targets),
            "swaps": golden.recoding.swaps,
            "fault_list_digest": self._list_digest,
            "shortcuts": self.shortcuts,
            **{field.name: getattr(criteria, field.name) for field in dataclasses.fields(criteria)},
            "check": criteria.check and criteria.check.identity,
            "hang_steps": self._hang_steps,
            "simulator": golden.summary.simulator,
            "custom_model": plan.custom_model and plan.custom_model.identity,
            "tool_version": version("fault-tracer"),
            "golden": os.path.abspath(golden.trace.path),
            "golden_steps": golden.steps,
            "command": golden.summary.launch.argv,
            "program_digest": golden.summary.program_digest,
            "knows_globals": golden.knows_globals,
            "faults": self.faults,
            "fault_file": plan.fault_file and os.path.abspath(plan.fault_file),
            "space": self.space.pairs if isinstance(self.space, PairSpace) else self.space.size,
            "classes": self.classes,
            "timeline": bool(self.classes),
            "shard_size": self.shard_size,
        }
