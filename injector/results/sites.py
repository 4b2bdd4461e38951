"""An experiment's trials by instruction and bit, read in one pass."""

import re
from collections import Counter, defaultdict
from functools import cache
from typing import Any, NamedTuple

from injector.results.file import Experiment
from injector.results.targets import Flip, Target
from injector.results.timeline import Timeline, classes_by
from propagate.outcome import Outcome

_BITS = """
    SELECT target, bit, verdict, sum(weight),
        group_concat(iif(verdict IN (SELECT id FROM verdicts WHERE outcome = 'sdc'), hit, NULL))
    FROM runs WHERE position BETWEEN ? AND ? GROUP BY target, bit, verdict
"""
_SDC_TEXTS = """
    SELECT position, target, bit, fault
    FROM texts CROSS JOIN runs USING (position) CROSS JOIN verdicts ON verdicts.id = verdict
    WHERE texts.position BETWEEN ? AND ? AND outcome = 'sdc' ORDER BY texts.position
"""
_STEP = re.compile(r"(?<=,step=)\d+")


class Verdict(NamedTuple):
    outcome: Outcome
    detail: str
    cause: str


class Bit(NamedTuple):
    """The faults in one bit of an instruction or operand, over all of its hits."""

    number: int  # -1 for faults that are no flip of one bit
    target: Target
    verdicts: dict[Verdict, int]
    sdc_hits: list[int]  # ascending, for the SDCs that the target, hit and bit spell. An encoding's hit is -1
    sdc_faults: list[str]  # the text of the others. Of classes, only the first fault of each verdict


class Site(NamedTuple):
    """An instruction, with the faults of one model that struck it."""

    address: int | None  # None for faults that struck no instruction
    instruction: str
    function: str
    source: str
    counts: Counter[Outcome]
    bits: list[Bit]


def _bits(experiment: Experiment) -> list[Bit]:
    query = experiment.results.query
    flips = {number: Flip(*row) for number, *row in query(f"SELECT id, {', '.join(Flip._fields)} FROM targets")}
    struck = ", ".join(name for name in Target._fields if name != "flip")
    targets = {
        number: Target._make([*row, flips[number]]) for number, *row in query(f"SELECT id, {struck} FROM targets")
    }
    verdicts = {
        number: Verdict(Outcome(outcome), detail, cause)
        for number, outcome, detail, cause in query("SELECT id, outcome, detail, cause FROM verdicts")
    }
    texts = defaultdict[tuple[int, int], list[str]](list)
    for _, target, number, fault in query(_SDC_TEXTS, *experiment.span):
        texts[target, number].append(fault)
    bits: dict[tuple[int, int], Bit] = {}
    for target, number, verdict, count, hits in query(_BITS, *experiment.span):
        if (bit := bits.get((target, number))) is None:
            bit = bits[target, number] = Bit(number, targets[target], {}, [], texts.get((target, number), []))
        bit.verdicts[verdicts[verdict]] = bit.verdicts.get(verdicts[verdict], 0) + count  # latent or not
        if hits and not bit.sdc_faults:
            bit.sdc_hits.extend(map(int, hits.split(",")))
            bit.sdc_hits.sort()
    return list(bits.values())


def _member_bits(experiment: Experiment) -> list[Bit]:
    """Each member of a class, at the instruction where it strikes."""
    timeline, bits = Timeline(experiment), dict[tuple[str, int], dict[int, Bit]]()
    places = timeline.described(["address", "function", "source", "instruction"])
    groups = list(classes_by(experiment, "target, verdict, bit", ["model", "operand", "bit", *Verdict._fields]))
    texts = {position: fault for position, *_, fault in experiment.results.query(_SDC_TEXTS, *experiment.span)}
    target_at = cache(lambda model, site, operand: Target(model, *places[site])._replace(operand=operand))
    for (model, operand, number, outcome, detail, cause), classes in groups:
        verdict, by_site = Verdict(Outcome(outcome), detail, cause), bits.setdefault((operand, number), {})
        for site, faults in timeline.faults(classes):
            if site not in by_site:
                by_site[site] = Bit(number, target_at(model, site, operand), {}, [], [])
            by_site[site].verdicts[verdict] = faults
        for site, step, position in timeline.examples(classes) if outcome == Outcome.SDC else ():
            by_site[site].sdc_faults.append(_STEP.sub(str(step), texts.get(position, "")))
    return [bit for by_site in bits.values() for bit in by_site.values()]


def sites_of(experiment: Experiment) -> dict[str, list[Site]]:
    """For each model, by address."""
    models = defaultdict[str, dict[tuple[Any, ...], Site]](dict)
    bits = _member_bits(experiment) if experiment.settings["timeline"] else _bits(experiment)
    for bit in sorted(bits, key=lambda bit: (bit.target.address or 0, bit.number)):
        sites, target = models[bit.target.model], bit.target
        key = target.address, target.instruction, target.function, target.source
        if (site := sites.get(key)) is None:
            site = sites[key] = Site(*key, Counter(), [])
        site.bits.append(bit)
        for verdict, count in bit.verdicts.items():
            site.counts[verdict.outcome] += count
    return {model: list(sites.values()) for model, sites in models.items()}
