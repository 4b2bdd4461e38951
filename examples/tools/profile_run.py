"""A tool of one's own: which functions a run calls most, and which globals it writes most.

Usage: python profile_run.py TRACE
"""

import sys
from collections import Counter

import numpy as np

from tracer.accesses import calls, memory_accesses
from tracer.binary.program import Program
from tracer.text import printable
from tracer.trace.file import Trace

trace = Trace(sys.argv[1])
program = Program.of(trace)
own = program.own_code()

called: Counter[str] = Counter()
for rows in calls(trace, within=own):
    for target, count in zip(*np.unique(rows.target[~rows.is_return], return_counts=True), strict=True):
        called[program.describe(int(target))] += count

written: Counter[str] = Counter()
for accesses in memory_accesses(trace, within=own):
    for address, count in zip(*np.unique(accesses.address[accesses.written], return_counts=True), strict=True):
        if variable := program.global_at(int(address)):
            written[variable.name] += count

for title, counts in (("calls of", called), ("writes to", written)):
    for name, count in counts.most_common(10):
        print(f"{count:>10} {title} {printable(name)}")
