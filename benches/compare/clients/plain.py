"""Usage: plain.py TOOL PATH COMMAND... An MCP client as people write one, with only the standard library.

For each line on stdin it reads PATH through the server for one round, and prints the figures.
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

ROUND_SECONDS = 1.0
PAUSE_SECONDS = 0.005
IN_FLIGHT = 16

tool, path, *command = sys.argv[1:]
contents = Path(path).read_text()
server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
assert server.stdin and server.stdout
requests, replies = server.stdin, server.stdout
last_id = 0


def send(message: dict[str, Any]) -> None:
    requests.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    requests.flush()


def call() -> None:
    global last_id
    last_id += 1
    send({"id": last_id, "method": "tools/call", "params": {"name": tool, "arguments": {"path": path}}})


def check_reply() -> None:
    reply = json.loads(replies.readline())
    if reply["result"]["content"][0]["text"] != contents:
        sys.exit(f"wrong reply: {reply}")


def median_microseconds(pause: float) -> float:
    times, end = [], time.perf_counter() + ROUND_SECONDS
    while (start := time.perf_counter()) < end:
        call()
        check_reply()
        times.append(time.perf_counter() - start)
        if pause:
            time.sleep(pause)
    return statistics.median(times) * 1e6


def calls_a_second() -> float:
    start, first_id = time.perf_counter(), last_id
    for _ in range(IN_FLIGHT):
        call()
    while time.perf_counter() < start + ROUND_SECONDS:
        check_reply()
        call()
    for _ in range(IN_FLIGHT):
        check_reply()
    return (last_id - first_id) / (time.perf_counter() - start)


hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "plain", "version": "1"}}
send({"id": 0, "method": "initialize", "params": hello})
replies.readline()
send({"method": "notifications/initialized"})
for _ in sys.stdin:
    figures = [median_microseconds(0), median_microseconds(PAUSE_SECONDS), calls_a_second()]
    print(json.dumps(figures), flush=True)
server.kill()
