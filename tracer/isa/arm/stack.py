"""Which instructions can leave the stack pointer misaligned."""

from tracer.isa.arm import registers as reg
from tracer.isa.arm.instruction import Instruction, Use

STACK_ALIGNMENT = 4
_LISTS = ("push", "pop", "ldm", "stm")


def _adds_words(one: Instruction) -> bool:
    """To a register, as a constant."""
    adds = one.mnemonic in ("add", "sub") and one.fields.get("n", reg.PC) != reg.PC
    return adds and one.immediate is not None and one.immediate % STACK_ALIGNMENT == 0


def _steps_by_words(one: Instruction) -> bool:
    """Of a transfer that writes back its base."""
    return one.mnemonic.endswith(_LISTS) or (one.immediate is not None and one.immediate % STACK_ALIGNMENT == 0)


def may_misalign_stack(one: Instruction) -> bool:
    if not one.uses.get("sp", Use()).writes:
        return False
    if one.access:
        return "sp" in one.access.moved or one.access.base != reg.SP or not _steps_by_words(one)
    return not (_adds_words(one) and one.fields["n"] == reg.SP)


def stack_terms(one: Instruction) -> list[tuple[int, str]]:
    """The signs and registers whose sum goes to the stack pointer. Empty where it is anything else."""
    fields = one.fields
    signs = {"mov": {"m": 1}, "add": {"n": 1, "m": 1}, "sub": {"n": 1, "m": -1}}.get(one.mnemonic, {})
    if any(fields.get(letter) for letter in "Sky") or any(fields.get(letter, reg.PC) == reg.PC for letter in signs):
        return []
    return [(sign, reg.NAMES[fields[letter]]) for letter, sign in signs.items()]


def keeps_alignment(one: Instruction) -> bool:
    """Whether what it gives the stack pointer is aligned if all the registers that it reads are."""
    return _adds_words(one) or (bool(stack_terms(one)) and "s" not in one.fields)  # `s` holds a shift


def is_aligned_as_stack(one: Instruction) -> bool:
    """Whether its access passes its check exactly where the stack pointer is aligned."""
    access = one.access
    if access is None or access.base != reg.SP or access.indexed_by is not None:
        return False
    return access.alignment == STACK_ALIGNMENT and access.displacement % STACK_ALIGNMENT == 0
