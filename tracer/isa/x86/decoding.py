"""iced-x86, and its numbers as names."""

import re
from types import ModuleType

import iced_x86 as iced
from iced_x86 import Instruction, OpAccess

INFO = iced.InstructionInfoFactory()
READS = (OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)


def _names(constants: ModuleType) -> dict[int, str]:
    return {value: name.lower() for name, value in vars(constants).items() if name.isupper()}


MNEMONICS = _names(iced.Mnemonic)
FEATURES = _names(iced.CpuidFeature)
REGISTER_NAMES = {number: re.sub(r"(?<=\d)l$", "b", name) for number, name in _names(iced.Register).items()}


def decoder(bits: int, code: bytes, address: int = 0) -> iced.Decoder:
    # Where the vendors differ, the emulator decodes as AMD does.
    return iced.Decoder(bits, code, iced.DecoderOptions.AMD, address)


def decode(bits: int, code: bytes, address: int = 0) -> Instruction:
    return decoder(bits, code, address).decode()


def features(instruction: Instruction) -> set[str]:
    return {FEATURES[feature] for feature in instruction.cpuid_features()}


def is_x87(instruction: Instruction) -> bool:
    return any(feature.startswith("fpu") for feature in features(instruction))


def explicit_registers(instruction: Instruction) -> list[str]:
    return [
        REGISTER_NAMES[instruction.op_register(n)]
        for n in range(instruction.op_count)
        if instruction.op_kind(n) == iced.OpKind.REGISTER
    ]


def uses_mmx(instruction: Instruction) -> bool:
    return any(name.startswith("mm") for name in explicit_registers(instruction))


def is_repeated(instruction: Instruction) -> bool:
    return instruction.is_string_instruction and (instruction.has_rep_prefix or instruction.has_repne_prefix)


def address_size(memory: iced.UsedMemory) -> int:
    return {iced.CodeSize.CODE16: 2, iced.CodeSize.CODE32: 4}.get(memory.address_size, 8)
