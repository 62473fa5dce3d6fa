"""Usage: check.py TOOLCELL STORE. Starts llama-server, and asks one question in each wire format."""

import http.client
import json
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PROVIDERS = ["openai-chat", "openai", "anthropic"]
PROJECT = """version = 1
[plugins.files]
source = "builtin:files"
only = ["read_file"]
read = ["door.txt"]
"""


def is_healthy(port: int) -> bool:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


@contextmanager
def llama_server(store: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [store / "server/bin/llama-server", "--model", store / "model.gguf"]
    command += ["--jinja", "--chat-template-file", Path(__file__).with_name("template.jinja")]
    command += f"--host 127.0.0.1 --port {port} --ctx-size 8192 --parallel 1 --temp 0".split()
    with open(store / "server.log", "w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            deadline = time.monotonic() + 120
            while not is_healthy(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"llama-server did not start: see {log.name}")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def ask(toolcell: Path, base: Path, provider: str, url: str) -> bool:
    # A new code each time, so that neither the prompt nor the server's cache can hold the answer.
    code = str(random.randrange(1000, 10000))
    (base / "project/door.txt").write_text(f"The code of the door is {code}.\n")
    command = [toolcell, "agent:run", "Read door.txt. What is the code of the door?", "--json"]
    command += ["--model", f"{provider}/local", "--base-url", url, "--max-tokens", "80"]
    # No provider's key or proxy is passed on.
    environment = {"HOME": str(base), "TOOLCELL_HOME": str(base / "data")}
    started = time.monotonic()
    run = subprocess.run(
        command, cwd=base / "project", env=environment, capture_output=True, text=True, timeout=300
    )

    events = [json.loads(line) for line in run.stdout.splitlines()]
    calls = [
        (event["name"], event["arguments"].get("path")) for event in events if event["event"] == "tool_start"
    ]
    outcomes = [event["outcome"]["ok"] for event in events if event["event"] == "tool_end"]
    answer = "".join(event["text"] for event in events if event["event"] == "text")
    passed = (
        run.returncode == 0 and calls == [("read_file", "door.txt")] and outcomes == [True] and code in answer
    )
    verdict = "ok" if passed else "FAILED"
    seconds = time.monotonic() - started
    print(f"{verdict}: {provider} in {seconds:.0f} s, code {code}, calls {calls}, answer {answer!r}")
    if not passed:
        print(*(event for event in events if event["event"] != "text"), run.stderr, sep="\n", file=sys.stderr)
    return passed


def main() -> int:
    toolcell, store = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as directory, llama_server(store) as origin:
        base = Path(directory)
        (base / "project").mkdir()
        (base / "project/toolcell.toml").write_text(PROJECT)
        passed = [ask(toolcell, base, provider, origin) for provider in PROVIDERS]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
