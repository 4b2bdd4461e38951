"""The instruction sets. The only package that imports a decoder."""

import functools

from tracer.isa.base import Isa
from tracer.isa.x86 import X86


@functools.cache
def isa_named(name: str) -> Isa:
    return X86({"ia32": 32, "x86-64": 64}[name])
