"""Run by gdb: steps through own code, and prints the machine's state and gdb's view of each variable as JSON."""

import json

import gdb

FRAME_BYTES = 1024


def memory(address, size):
    return bytes(gdb.selected_inferior().read_memory(address, size))


def register(frame, name):
    value = frame.read_register(name)
    if name.startswith("xmm"):
        return sum(int(value["v2_int64"][n]) % (1 << 64) << 64 * n for n in range(2))
    return int(value) % (1 << 8 * value.type.sizeof)


def scalars(name, value):
    """Each scalar's name, and its value unless that is optimised out."""
    kind = value.type.strip_typedefs()
    if kind.code == gdb.TYPE_CODE_STRUCT:
        for field in kind.fields():
            yield from scalars(f"{name}.{field.name}", value[field])
    elif kind.code != gdb.TYPE_CODE_ARRAY:
        try:
            yield name, float(value) if kind.code == gdb.TYPE_CODE_FLT else int(value)
        except gdb.error:
            yield name, None


def variables(frame):
    """An inlined function's local may come again from its abstract form, unplaced. `print` takes the first too."""
    block, seen = frame.block(), set()
    while not block.is_static:
        owner = block
        while not owner.function:
            owner = owner.superblock
        for symbol in block:
            is_new = (symbol.name, symbol.line) not in seen
            seen.add((symbol.name, symbol.line))
            if is_new and (symbol.is_variable or symbol.is_argument or symbol.is_constant):
                name, value = f"{owner.function.name}::{symbol.name}", symbol.value(frame)
                try:
                    address = None if value.address is None else int(value.address)
                except gdb.error:
                    address = None
                yield {"name": name, "line": symbol.line, "address": address, "values": dict(scalars("", value))}
        if block.function:
            return
        block = block.superblock


def state():
    frame = gdb.newest_frame()
    stack = register(frame, "sp") - FRAME_BYTES // 4
    seen, outer = list(variables(frame)), frame
    while outer.type() == gdb.INLINE_FRAME:
        outer = outer.older()
        seen += variables(outer)
    registers = {name: register(frame, name) for name in REGISTERS}  # noqa: F821 - the test sets it
    return {"pc": frame.pc(), "registers": registers, "stack": [stack, memory(stack, FRAME_BYTES).hex()], "seen": seen}


gdb.execute("break *main")
gdb.execute("run")
while gdb.newest_frame().find_sal().symtab or "thunk" in (gdb.newest_frame().name() or ""):
    frame = gdb.newest_frame()
    is_own = frame.find_sal().symtab
    if is_own:
        print("STATE", json.dumps(state()))
    calls_library = "@plt" in frame.architecture().disassemble(frame.pc())[0]["asm"]
    gdb.execute("nexti" if calls_library else "stepi", to_string=True)
