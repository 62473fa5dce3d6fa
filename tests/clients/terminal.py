"""Usage: terminal.py ANSWER COMMAND [ARGUMENT...]. Runs it on a terminal, and answers its question."""

import os
import pty
import signal
import sys

answer, *command = sys.argv[1:]
child, terminal = pty.fork()
if child == 0:
    os.execv(command[0], command)

signal.alarm(120)
screen = b""
try:
    while chunk := os.read(terminal, 4096):
        screen += chunk
        if screen.endswith(b"[y/N] "):
            os.write(terminal, answer.encode() + b"\n")
except OSError:
    pass  # Linux reports the end of a terminal's output as an error.
sys.stdout.buffer.write(screen)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
