"""`python -m ddptrace`, for when the environment's bin is not on PATH."""

import os
import signal
import sys

from ddptrace._program import find_program

# Python ignores these, and a recorded job would inherit that.
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)
program = find_program()
os.execv(program, [program, *sys.argv[1:]])
