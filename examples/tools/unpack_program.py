"""Write out the executable that a trace holds: python unpack_program.py TRACE FILE"""

import sys

from tracer.files import replacing
from tracer.trace.file import Trace

trace = Trace(sys.argv[1])
with replacing(sys.argv[2], 0o777) as file:
    file.write(trace.file(trace.summary.launch.executable).data or b"")
