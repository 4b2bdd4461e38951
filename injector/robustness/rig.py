"""A guest at the first instruction of a valid call, and the judging of calls that start there."""

import errno
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from injector.golden_run import default_hang_steps
from injector.interventions import Action, Change, intervention_row, interventions
from injector.robustness.caller import RETURNED, Caller, NoReturn, whole
from injector.robustness.error_returns import ERRNO, EXIT, Answer, ErrorReturns
from injector.robustness.functions import as_compiled, is_linked
from injector.robustness.subjects import Subject, Watcher
from injector.robustness.targets import Targets, argument_names
from injector.robustness.valid_values import ValidValues, is_text
from propagate.outcome import signal_name
from tracer.binary.c_declarations import parse_prototype
from tracer.binary.datatypes import Kind, Prototype
from tracer.binary.prototypes import find_prototype
from tracer.errors import BadInput
from tracer.machine.snapshots import Snapshots
from tracer.machine.state import NEVER
from tracer.process import READ, End, Ending
from tracer.words import unsigned

_LEAST_HANG_STEPS = 10_000_000  # enough for a runaway recursion to overflow the stack, and so to crash
_INT, _TEXT_SHOWN = 4, 32
_PRINTABLE = re.compile(rb"[ -~\t\n]*")


@dataclass(frozen=True, kw_only=True)
class CallPlan:
    """The valid call, and how calls are judged."""

    prototype: str | None = None  # in C
    values: Mapping[str, str] = field(default_factory=dict)  # by an argument's name or index
    setup: Sequence[str] = ()  # calls to make first
    at: str | None = None  # the place in the golden run to call from
    hit: int = 1  # of `at`, or of the function
    elements: int = 1  # behind each pointer, that are made bad
    errors: Sequence[str] = ()
    hang_steps: int | None = None


class Response(StrEnum):
    CRASH = "crash"
    HANG = "hang"
    ERROR = "error"
    SILENT = "silent"
    UNSUPPORTED = "unsupported"


class Judged(NamedTuple):
    outcome: Response
    detail: str = ""  # "SIGSEGV", "exit=2", or the error rules that were met
    result: str | None = None  # None unless it returned a value
    errno: int = 0
    steps: int = 0
    pc: int | None = None  # of a crash


class Rig:
    def __init__(self, subject: Subject, function: str, plan: CallPlan, watcher: Watcher | None = None) -> None:
        if min(plan.hit, plan.hang_steps or 1) < 1 or plan.elements < 0 or plan.hang_steps == 0:
            raise BadInput("--hit and --hang-steps count from 1, and --elements from 0")
        self.subject, self._plan = subject, plan
        self.caller, entry, self.is_real, self.origin = subject.stop(function, plan.at, plan.hit, watcher)
        caller, self.machine = self.caller, self.caller.machine
        self.prototype = _prototype(caller, function, entry, plan.prototype)
        is_given = plan.prototype is not None  # then the debug information, if any, is about other parameters
        self._callee = caller.callee(entry, self.prototype) if is_given else as_compiled(caller, entry, self.prototype)
        self._result = whole("", self.prototype.result)
        self._errno = _errno_address(caller)
        self._enter()
        if self._errno:
            caller.store(self._errno, bytes(_INT))
        self.targets = Targets(caller, self._callee, plan.elements)
        self.arguments = dict(zip(argument_names(self.prototype), self._argument_texts(), strict=True))
        self.start = self.machine.thread.steps

    def _enter(self) -> None:
        caller, values, parameters = self.caller, ValidValues(self.caller), self.prototype.parameters
        written = {argument_index(self.prototype, name): text for name, text in self._plan.values.items()}
        for call in self._plan.setup:
            values.run(call)
        given = {index: values.written(text, parameters[index].type) for index, text in written.items()}
        if self.is_real:
            caller.put((caller.isa.convention.return_address,), caller.word(caller.return_pointer))
            if (pointer := self._callee.layout.result_pointer) and pointer.register:
                caller.room = caller.guest.register(pointer.register)
            for index, value in given.items():
                caller.put(self._callee.layout.arguments[index], value, parameters[index].type.signed)
            return
        for index, (name, datatype) in enumerate(parameters):
            if index not in given:
                follows_pointer = index > 0 and parameters[index - 1].type.kind is Kind.POINTER
                given[index] = values.made_up(name, datatype, follows_pointer)
        caller.enter(self._callee, [given[index] for index in range(len(parameters))])

    def _argument_texts(self) -> list[str]:
        guest, texts = self.caller.guest, []
        for pieces, (_, datatype) in zip(self._callee.layout.arguments, self.prototype.parameters, strict=True):
            value = self.caller.get(pieces, datatype)
            texts.append(whole("", datatype).format(value))
            if is_text(datatype) and (
                size := guest.accessible(at := int.from_bytes(value, "little"), _TEXT_SHOWN, READ)
            ):
                string, end, _ = guest.peek(at, size).partition(b"\0")
                if _PRINTABLE.fullmatch(string):
                    texts[-1] += f" {string.decode()!r}{'' if end else '...'}"
        return texts

    def make_valid_call(self) -> "Standard":
        """It keeps a snapshot, from which `run` starts."""
        machine, plan = self.machine, self._plan
        self._snapshots = Snapshots(machine, 0)
        self._snapshots.keep_frames()
        try:
            self.caller.finish(
                f"the valid call of {self.prototype.name}", max(self.subject.steps, plan.hang_steps or 0)
            )
        except NoReturn as error:
            tried = ", ".join(f"{name} = {text}" for name, text in self.arguments.items()) or "no arguments"
            raise BadInput(f"{error} with {tried}: give other values with --value, or state with --setup") from None
        steps = machine.thread.steps - self.start - 1  # less the one at which the driver stops it
        if plan.hang_steps is not None and plan.hang_steps < steps:
            raise BadInput(f"--hang-steps {plan.hang_steps} is less than the valid call's {steps} steps")
        errors = ErrorReturns(plan.errors, self._result, self._answer()[0], self._errno is not None)
        hang_steps = min(plan.hang_steps or max(_LEAST_HANG_STEPS, default_hang_steps(steps)), NEVER // 2)
        return Standard(self.judge(RETURNED, errors), errors, hang_steps)

    def _answer(self) -> tuple[Answer, str | None]:
        value = self.caller.get(self._callee.layout.result, self._result.type)
        number = int.from_bytes(self.caller.guest.peek(self._errno, _INT), "little", signed=True) if self._errno else 0
        return Answer(self._result.number(value), number), self._result.format(value) if value else None

    def call(self, changes: Sequence[Change], standard: "Standard") -> Ending | None:
        rows = [intervention_row(Action(due=self.start), change) for change in changes]
        self.machine.intervene(interventions(rows))
        return self.machine.run(self.start + standard.hang_steps + 1)

    def run(self, changes: Sequence[Change], standard: "Standard") -> Judged:
        self._snapshots.restore(0)
        return self.judge(self.call(changes, standard), standard.errors)

    def judge(self, ending: Ending | None, errors: ErrorReturns) -> Judged:
        steps, pc = self.machine.thread.steps - self.start, unsigned(self.machine.thread.last_pc)
        if ending == RETURNED:
            answer, result = self._answer()
            code = f"errno={errno.errorcode.get(answer.errno, answer.errno)}"
            met = [code if name == ERRNO else name for name in errors.met_by(answer)]
            return Judged(Response.ERROR if met else Response.SILENT, ", ".join(met), result, answer.errno, steps - 1)
        if ending is None or ending.kind in (End.BLOCKED, End.OUTPUT_LIMIT):
            return Judged(Response.HANG, str(ending.kind) if ending else "", steps=steps)
        if ending.kind == End.SIGNAL:
            return Judged(Response.CRASH, signal_name(ending.status), steps=steps, pc=pc)
        if ending.kind == End.EXIT:
            is_error = ending.status != 0 and EXIT in errors.names
            return Judged(Response.ERROR if is_error else Response.CRASH, f"exit={ending.status}", steps=steps)
        return Judged(Response.UNSUPPORTED, ending.detail, steps=steps)

    @property
    def watches_errno(self) -> bool:
        return self._errno is not None


class Standard(NamedTuple):
    """What the valid call sets for the others."""

    valid: Judged
    errors: ErrorReturns
    hang_steps: int


def argument_index(prototype: Prototype, name: str) -> int:
    names = argument_names(prototype)
    indices = {key: index for index, known in enumerate(names) for key in (known, str(index))}
    if name not in indices:
        listed = ", ".join(f"{known} ({index})" for index, known in enumerate(names)) or "none"
        raise BadInput(f"{prototype.name} has no argument {name!r}: it has {listed}")
    return indices[name]


def _prototype(caller: Caller, function: str, entry: int, text: str | None) -> Prototype:
    if text is not None:
        return parse_prototype(text, caller.isa)._replace(name=function)
    if found := find_prototype(caller.program, caller.isa, function, entry):
        return found
    raise BadInput(
        f"no debug information gives the parameters of {function}: "
        "build it with -g, or give them like --prototype 'int f(const char *text, size_t size)'"
    )


def _errno_address(caller: Caller) -> int | None:
    program, locator = caller.program, "__errno_location"
    if is_linked(program, locator):
        return caller.ask(program.resolve(locator), locator)
    # A static glibc links that function only for code that reads errno.
    executable = program.executable
    symbols: Any = executable.elf.get_section_by_name(".symtab")
    for symbol in (symbols and symbols.get_symbol_by_name("errno")) or ():
        if symbol["st_info"]["type"] == "STT_TLS":
            return caller.guest.word(caller.isa.thread_word) + executable.thread_block + symbol["st_value"]
    return None
