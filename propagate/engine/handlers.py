"""A signal that only one run takes at some point. Its handler counts as a call that the other run waits out."""

from propagate.engine.cursor import NO_MARK, arrive, push_frame, stack_pointer, step_of
from propagate.engine.state import INTERRUPTS, RESUMES
from propagate.engine.steps import put_changes
from tracer.compiled import Record, compiled, inlined


@inlined
def is_in_handler(side: Record) -> bool:
    return side.transfer == INTERRUPTS or (side.handler.depth != 0 and side.transfer != RESUMES)


@compiled
def take_signal(side: Record) -> None:
    """Make a delivery or a `sigreturn` the last step's transfer. The step's own waits until the handler is over."""
    handler, signal, side.signal = side.handler, side.signal, 0
    if signal == INTERRUPTS and not handler.depth:
        handler.transfer, handler.previous, side.transfer = side.transfer, side.previous, INTERRUPTS
    elif signal == INTERRUPTS:
        handler.nested += 1
    elif handler.nested:
        handler.nested -= 1
    elif handler.depth:
        side.transfer = RESUMES


@compiled
def arrive_around_handler(state: Record, side: Record) -> None:
    handler = side.handler
    if side.transfer == INTERRUPTS:
        frame = push_frame(state, side)
        frame.return_address, frame.stack_pointer[side.run] = 0, stack_pointer(side, side.offset) - 1
        frame.mark = handler.mark = side.mark
        handler.depth, side.mark, side.transfer = side.depth, NO_MARK, 0
        return
    if side.transfer == RESUMES:
        if side.next_change <= step_of(side):
            put_changes(state, side)
        side.depth, side.mark = handler.depth - 1, handler.mark
        side.transfer, side.previous, handler.depth = handler.transfer, handler.previous, 0
    if side.transfer:
        arrive(state, side)
    if side.depth < handler.depth:  # it left by `longjmp`
        handler.depth = handler.nested = 0
