"""Usage: dialogue.py STEPS COMMAND [ARGUMENT...]. Runs it on a terminal, and prints all that was shown.

STEPS is a JSON list of pairs: text to wait for, and the keys to press then.
"""

import json
import os
import pty
import select
import signal
import sys

steps, command = json.loads(sys.argv[1]), sys.argv[2:]
child, terminal = pty.fork()
if child == 0:
    os.execv(command[0], command)

screen, seen = b"", 0
try:
    while select.select([terminal], [], [], 90)[0] and (chunk := os.read(terminal, 4096)):
        screen += chunk
        while steps and (at := screen.find(steps[0][0].encode(), seen)) >= 0:
            awaited, keys = steps.pop(0)
            seen = at + len(awaited.encode())
            os.write(terminal, keys.encode())
    if chunk:
        os.kill(child, signal.SIGKILL)
except OSError:
    pass  # Linux reports the end of a terminal's output as an error.
sys.stdout.buffer.write(screen)
status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
sys.exit(f"never shown: {steps[0][0]!r}" if steps else status)
