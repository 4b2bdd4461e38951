"""The backward slice of a failure: each step that influenced it, how closely, and through which later step.

One pass from the last step to the first keeps, for each register and byte, the closest later use of its value. A use is
a distance and a step in one word, so that the least is the closest.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from propagate.races.history import History
from propagate.races.nesting import NONE
from tracer.arrays import members
from tracer.compiled import Array, Record, entry, inlined, layout
from tracer.process import PAGE, End
from tracer.trace.tables import BRANCH, MEMORY, REGISTER_WORDS, STACKED

_STEP_BITS = 32
_STEP_MASK = (1 << _STEP_BITS) - 1
FAR = (1 << 30) - 1  # the distance of a step without influence
_UNUSED = FAR << _STEP_BITS
# What each kind of dependence adds. A library's steps count little, as the user sees a whole call as one.
_DATA, _ADDRESS, _IN_LIBRARY = 4, 8, 1
_CONTROL, _CONTROL_AS_LAST_RESORT = 16, 1 << 14
BY_OMISSION = FAR // 2

_REGISTER_USE = layout(use="i8", bits="i8")
_OPERAND = layout(word="i8", reads="i8", writes="i8", addressing="?")
_OPERANDS = layout(first="i8", end="i8", is_own="?", restores="?", may_miss="?")
_ARGUMENT = layout(step="i8", word="i8")  # of a system call, whose instruction has no lane for it


def _packed_offsets(accesses: Array) -> tuple[Array, int]:
    """Where each access lies if the pages that were touched lie side by side, and the size of those."""
    first, last = accesses["address"] // PAGE, (accesses["address"] + accesses["size"] - 1) // PAGE
    wide = np.flatnonzero(first != last)
    owners, numbers = members(last[wide] - first[wide] + 1)
    pages = np.union1d(first, first[wide][owners] + numbers)
    return pages.searchsorted(first) * PAGE + accesses["address"] % PAGE, len(pages) * PAGE


def _operands(history: History) -> tuple[Array, Array]:
    """Registers only. The stack pointer would tie each step to all before it. The x87 stack is one, never cleared."""
    instructions, lanes = history.trace.code.instructions, history.trace.code.lanes
    operands = np.zeros(len(lanes), _OPERAND)
    counts = (lanes["place"] != MEMORY) & ~lanes["bookkeeping"] & (lanes["word"] != history.isa.stack_word)
    operands["word"], operands["addressing"] = lanes["word"], lanes["addressing"]
    last = instructions[history.instructions[-1]]
    of_last = slice(last["first_lane"], last["first_lane"] + last["lanes"])
    in_memory = lanes[of_last][lanes["place"][of_last] == MEMORY]
    operands["addressing"][of_last] |= np.isin(lanes["word"][of_last], [in_memory["base"], in_memory["index"]])
    operands["reads"], operands["writes"] = lanes["reads"] * counts, lanes["writes"] * counts
    for bits in (operands["reads"], operands["writes"]):  # the other flags are never written, so a use would never end
        bits[lanes["word"] == history.isa.flags_word] &= history.isa.status_flags
    operands["reads"][counts & (lanes["place"] == STACKED)] = -1
    spans = np.zeros(len(instructions), _OPERANDS)
    spans["first"], spans["end"] = instructions["first_lane"], instructions["first_lane"] + instructions["lanes"]
    spans["is_own"] = history.facts["is_own"]

    def any_lane(chosen: Array) -> Array:
        running = np.append(0, np.cumsum(chosen))
        return running[spans["end"]] > running[spans["first"]]

    pops = any_lane((lanes["place"] == MEMORY) & (lanes["base"] == history.isa.stack_word) & (lanes["writes"] == 0))
    spans["restores"] = pops & any_lane(np.isin(operands["word"], history.isa.kept_words) & (operands["writes"] != 0))
    spans["restores"] &= ~spans["is_own"]
    spans["may_miss"] = spans["is_own"] & any_lane((lanes["place"] == MEMORY) & (lanes["writes"] != 0))
    return spans, operands


@inlined
def _further(use: int, step: int, distance: int) -> int:
    return min((use >> _STEP_BITS) + distance, FAR - 1) << _STEP_BITS | step


@inlined
def _define(register: Record, bits: int) -> int:
    """The closest use of what a step writes there."""
    use = register.use if register.bits & bits else _UNUSED
    register.bits &= ~bits
    if not register.bits:
        register.use = _UNUSED
    return use


@inlined
def _use(register: Record, bits: int, use: int) -> None:
    if bits:
        register.use, register.bits = min(register.use, use), register.bits | bits


@inlined
def _define_memory(accesses: Array, offsets: Array, first: int, end: int, memory: Array) -> int:
    use = _UNUSED
    for row in range(first, end):
        for byte in range(offsets[row], offsets[row] + accesses[row].size * accesses[row].writes):
            use, memory[byte] = min(use, memory[byte]), _UNUSED
    return use


@inlined
def _use_memory(accesses: Array, offsets: Array, first: int, end: int, memory: Array, use: int) -> None:
    for row in range(first, end):
        for byte in range(offsets[row], offsets[row] + accesses[row].size * accesses[row].reads):
            memory[byte] = min(memory[byte], use)


@entry
def _slice(
    instructions: Array, threads: Array, controls: Array, births: Array, spans: Array, operands: Array,
    accesses: Array, offsets: Array, arguments: Array, stray_step: int, by_control: int, registers: Array,
    memory: Array, uses: Array,
) -> None:  # fmt: skip
    first, child, argument = len(accesses), len(births) - 1, len(arguments)
    for step in range(len(instructions) - 1, -1, -1):
        span, mine, end, use = spans[instructions[step]], threads[step] * REGISTER_WORDS, first, uses[step]
        while first and accesses[first - 1].step == step:
            first -= 1
        if step == births[child]:  # it starts with its parent's registers
            for word in range(REGISTER_WORDS):
                inherited = registers[child * REGISTER_WORDS + word]
                _use(registers[mine + word], inherited.bits, inherited.use)
            child -= 1
        for lane in range(span.first, span.end):
            use = min(use, _define(registers[mine + operands[lane].word], operands[lane].writes))
        use = uses[step] = min(use, _define_memory(accesses, offsets, first, end, memory))
        if span.may_miss:
            omission = min(BY_OMISSION + len(instructions) - step, FAR - 1) << _STEP_BITS | step
            for lane in range(span.first, span.end):
                _use(registers[mine + operands[lane].word], operands[lane].reads * operands[lane].addressing, omission)
        if use == _UNUSED:
            continue
        data = _further(use, step, _DATA if span.is_own else _IN_LIBRARY)
        address = _further(use, step, _ADDRESS if span.is_own else _IN_LIBRARY)
        for lane in range(span.first, span.end):
            operand = operands[lane]
            if operand.addressing or step != stray_step:
                _use(registers[mine + operand.word], operand.reads, address if operand.addressing else data)
        while argument and arguments[argument - 1].step >= step:
            argument -= 1
            _use(registers[mine + arguments[argument].word], -1 if arguments[argument].step == step else 0, data)
        _use_memory(accesses, offsets, first, end, memory, data)
        if controls[step] != NONE and not span.restores:  # every path through a library gives its caller's values back
            control = _further(use, step, by_control if span.is_own else _IN_LIBRARY)
            uses[controls[step]] = min(uses[controls[step]], control)


class Influence(NamedTuple):
    distances: Array  # for each step; FAR where it has no influence
    users: Array  # for each step, the next on the shortest way to the failure; a symptom is its own

    def chain(self, step: int) -> list[int]:
        """From a step with influence to the failure."""
        steps = [step]
        while (user := int(self.users[steps[-1]])) != steps[-1]:
            steps.append(user)
        return steps


def _stray_step(history: History) -> int:
    """The last step, if it faulted by an address. Its other operands are not to blame."""
    ending = history.trace.summary.ending
    return history.steps - 1 if ending.kind == End.SIGNAL and ending.address is not None else NONE


def influence_on(history: History, symptoms: Mapping[int, int], for_values: bool = False) -> Influence:
    """Through data, addresses and control; in registers, memory and system calls; and from thread to thread.

    Any branch of own code may have left out a write that was needed, and any store may have missed its place. So those
    branches and addresses have influence from beyond BY_OMISSION. With `for_values` none has for that reason, and
    control counts only where no value leads to the failure.
    """
    uses, by_control = np.full(history.steps, _UNUSED), _CONTROL_AS_LAST_RESORT if for_values else _CONTROL
    if not for_values:
        branches = np.flatnonzero((history.facts["is_own"] & (history.facts["flow"] == BRANCH))[history.instructions])
        uses[branches] = np.minimum(BY_OMISSION + history.steps - branches, FAR - 1) << _STEP_BITS | branches
    uses[list(symptoms)] = [distance << _STEP_BITS | step for step, distance in symptoms.items()]
    registers = np.zeros(len(history.births) * REGISTER_WORDS, _REGISTER_USE)
    registers["use"] = _UNUSED
    (offsets, size), (spans, operands) = _packed_offsets(history.accesses), _operands(history)
    spans["may_miss"] &= not for_values
    words = history.isa.argument_words
    arguments = np.array(
        [(one.step, word) for one in history.events for word in words[: len(one.arguments)]], _ARGUMENT
    )
    _slice(
        history.instructions, history.threads, history.nesting["control"], history.births, spans, operands,
        history.accesses, offsets, arguments, _stray_step(history), by_control, registers,
        np.full(size, _UNUSED), uses,
    )  # fmt: skip
    return Influence((uses >> _STEP_BITS).astype(np.int32), (uses & _STEP_MASK).astype(np.int32))
