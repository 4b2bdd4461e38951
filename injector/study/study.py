"""The whole study on some programs."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from injector.campaign.campaign import Progress, run_experiments
from injector.campaign.experiment import Experiment
from injector.campaign.plan import Plan
from injector.criteria import Criteria
from injector.results.file import Results
from injector.results.tables import Table
from injector.study.comparison import comparison_tables, sdc_table, set_name
from injector.study.conventions import Convention, conventions
from injector.study.evidence import Evidence, program_names
from injector.study.published import published_table
from injector.study.recodings import defences_table, published_defences, searched
from injector.study.tables import conventions_table, stored_tables
from injector.study.variants import Variants
from tracer.errors import BadInput
from tracer.files import PathName
from tracer.plugins import Plugin
from tracer.trace.file import Trace

USUAL_SAMPLE = 200_000
_MODELS = ("encoding", "dest")


class Study(NamedTuple):
    tables: list[Table]
    results: list[Path]  # for each program, with its `encoding` and `dest` campaigns
    encoding_faults: int
    dest_faults: int
    defence_trials: int  # run besides, for defences and the search


def _check(goldens: Sequence[Trace]) -> None:
    if not goldens:
        raise BadInput("a study needs at least one golden run")
    for n, golden in enumerate(goldens):
        if twin := next(
            (one for one in goldens[:n] if one.summary.program_digest == golden.summary.program_digest), None
        ):
            raise BadInput(f"{twin.path} and {golden.path} are runs of one program: a study takes one run of each")


def _names(goldens: Sequence[Trace], sets: Sequence[str]) -> list[str]:
    """In a comparison, each ends in its instruction set."""
    commands = [golden.summary.launch.argv for golden in goldens]
    if len(set(sets)) > 1:
        commands = [(f"{command[0]}-{name}",) for command, name in zip(commands, sets, strict=True)]
    return program_names(commands)


def _experiments(golden: Trace, name: str, plan: Callable[..., Plan]) -> list[Experiment]:
    return [Experiment(golden, plan(name=f"{name} {model}", model=model)) for model in _MODELS]


def _make_folder(folder: PathName) -> None:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise BadInput(f"cannot make the folder {folder}: {error.strerror}") from None


def _compared(sets: Sequence[str], opened: Sequence[Results]) -> list[Table]:
    pairs = list(zip(sets, opened, strict=True))
    return comparison_tables({name: Evidence([one.experiments for its, one in pairs if its == name]) for name in sets})


def _analysed(
    encodings: Sequence[Experiment], opened: Sequence[Results], names: Sequence[str], defences: bool, jobs: int | None,
    announce: Callable[[str], None],
) -> tuple[list[Table], int]:  # fmt: skip
    """The tables for one instruction set, and how many more trials they took."""
    evidence, first = Evidence([results.experiments for results in opened]), encodings[0]
    baselines = [(one.golden, results.experiments[0]) for one, results in zip(encodings, opened, strict=True)]
    announce("Following calls and returns")
    each = (conventions(stored, golden.trace, golden.simulator, jobs) for golden, stored in baselines)
    found = sum(each, Counter[Convention]())
    tables, programs, tried = [*stored_tables(evidence), conventions_table(found)], [], []
    if defences:
        programs = [Variants(golden, stored, first.plan.criteria, jobs) for golden, stored in baselines]
        tried = published_defences(programs, announce)
        announce("Searching for swaps")
        held_out, search_tables = searched(programs, names)
        tables += [defences_table(programs, tried + held_out), *search_tables]
    if first.golden.isa.anatomy.is_published:
        tables.append(published_table(evidence, found, programs, tried))
    else:
        tables.append(sdc_table({set_name(first.golden.trace): evidence}))
    return tables, sum(variants.trials for variants in programs)


def run_study(
    goldens: Sequence[Trace],
    folder: PathName,
    *,
    sample: int = USUAL_SAMPLE,
    seed: int = 0,
    criteria: Criteria = Criteria(),  # noqa: B008
    simulator: Plugin | None = None,
    defences: bool = True,
    jobs: int | None = None,
    progress: Callable[[Progress], None] = lambda _progress: None,
    announce: Callable[[str], None] = lambda _stage: None,
) -> Study:
    """Run at most `sample` faults of each model in each program, and analyse them. The same call resumes.

    Runs of several instruction sets give the tables that compare those, and no defences.
    """
    _check(goldens)
    sets = list(map(set_name, goldens))
    names = _names(goldens, sets)
    paths = [Path(folder, f"{name}.db") for name in names]
    plan = partial(Plan, sample=sample, seed=seed, criteria=criteria, simulator=simulator)
    planned = [_experiments(golden, name, plan) for golden, name in zip(goldens, names, strict=True)]
    _make_folder(folder)
    with ExitStack() as stack:
        opened = [
            stack.enter_context(closing(run_experiments(experiments, path, jobs=jobs, progress=progress)))
            for experiments, path in zip(planned, paths, strict=True)
        ]
        if stopped := next((results for results in opened if not results.is_finished), None):
            raise BadInput(f"{stopped.path} was stopped before its end: the same command resumes it")
        encoding, dest = (sum(results.experiments[n].trial_count for results in opened) for n in range(len(_MODELS)))
        if len(set(sets)) > 1:
            return Study(_compared(sets, opened), paths, encoding, dest, 0)
        tables, trials = _analysed([one for one, _ in planned], opened, names, defences, jobs, announce)
        return Study(tables, paths, encoding, dest, trials)
