"""Usage: training.py [ROUNDS]. Does everyday work with the `toolcell` on the PATH, and checks the replies.

`maturin build --pgo` runs this on a binary that counts what it executes, and then optimises for those counts.
Code that nothing here reaches is made small rather than fast. Each process has to end by itself, since only
then does it write its counts.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from typing import Any

Message = dict[str, Any]

IN_FLIGHT = 16
NOTE = "".join(f"Line {number} of a note, about as long as a line of code may be.\n" for number in range(64))
CLIENT = {"name": "training", "version": "1"}
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": CLIENT}
PROJECT = """version = 1
[plugins.files]
source = "builtin:files"
write = ["."]
[plugins.script]
source = "builtin:script"
calls = ["*"]
[plugins.fetch]
source = "builtin:fetch"
http = ["GET {site}"]
"""
CLOCK = '[plugins.time{number}]\nsource = "clock.wasm"\nprefix = "t{number}"\n'
# A project's own plugins are found in its lock file and checked against it, as built-in ones are not.
CLOCK_BYTES = (Path(__file__).parent.parent / "host/project/builtin/time.wasm").read_bytes()


class Site(SimpleHTTPRequestHandler):
    """Serves the project's files, and stands in for a collector of traces."""

    has_had_traces = False

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        Site.has_had_traces = True
        self.send_response(200)
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


def call(tool: str, **arguments: Any) -> Message:
    return {"method": "tools/call", "params": {"name": tool, "arguments": arguments}}


def encode(number: int, request: Message) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": number, **request}).encode() + b"\n"


def check(line: bytes) -> None:
    reply = json.loads(line)
    if "result" not in reply or reply["result"].get("isError"):
        sys.exit(f"a request failed: {reply}")


@contextmanager
def serving(*flags: str, stderr: int | None = None) -> Iterator[subprocess.Popen[bytes]]:
    command = ["toolcell", "mcp:serve", *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr) as server:
        try:
            yield server
        finally:
            server.terminate()


def over_stdio(batches: list[list[Message]], *flags: str) -> None:
    """Sends each batch's requests together, and waits for their replies before the next."""
    opening: list[list[Message]] = [[{"method": "initialize", "params": HELLO}], [{"method": "tools/list"}]]
    with serving(*flags) as server:
        assert server.stdin and server.stdout
        for at, batch in enumerate(opening + batches):
            for number, request in enumerate(batch, at * IN_FLIGHT):
                server.stdin.write(encode(number, request))
            server.stdin.flush()
            for _ in batch:
                check(server.stdout.readline())
        server.communicate()


def over_http(requests: list[Message]) -> None:
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    with serving("--http", "127.0.0.1:0", "--no-auth", stderr=subprocess.PIPE) as server:
        assert server.stderr
        listening = next(line for line in server.stderr if b"listening on" in line)
        with closing(HTTPConnection(listening.decode().split("/")[2])) as connection:
            for request in requests:
                connection.request("POST", "/mcp", encode(1, request), headers)
                check(connection.getresponse().read())


def one_round(site: str) -> list[list[Message]]:
    read = call("read_file", path="docs/note.txt")
    others = [
        call("read_file", path=str(Path("docs/note.txt").resolve()), start_line=10, line_count=20),
        call("list_directory", path="src/part0"),
        call("find_files", pattern="**/file1.txt"),
        call("search_files", pattern=r"needle \w+"),
        call("write_file", path="docs/draft.txt", content=NOTE),
        call("edit_file", path="docs/draft.txt", edits=[{"old_text": "Line 63", "new_text": "The end"}]),
        call("move_file", source="docs/draft.txt", destination="docs/final.txt"),
        call("delete_file", path="docs/final.txt"),
        call("run_script", code="return (await tools.read_file({ path: 'docs/note.txt' })).length"),
        call("fetch_url", url=f"{site}/docs/note.txt"),
        call("t0_current_time"),
    ]
    return [[read]] * 200 + [[read] * IN_FLIGHT] * 10 + [[request] for request in others]


def write_project(site: str) -> None:
    clocks = "".join(CLOCK.format(number=number) for number in range(20))
    files = {"toolcell.toml": PROJECT.format(site=site) + clocks, "docs/note.txt": NOTE}
    files |= {f"src/part{number // 20}/file{number}.txt": NOTE for number in range(400)}
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    Path("clock.wasm").write_bytes(CLOCK_BYTES)


def train(rounds: int, site: str) -> None:
    write_project(site)
    read = call("read_file", path="docs/note.txt")
    # The first start has nothing compiled yet, so it is served by the baseline compiler.
    over_stdio([[read]], "--plugin", "builtin:files", "--allow-read", ".")
    subprocess.run(["toolcell", "plugin:sync"], check=True, capture_output=True)
    over_stdio(one_round(site) * rounds)
    over_stdio([[read]] * 50 * rounds, "--traces")
    if not Site.has_had_traces:
        sys.exit("no span has reached the collector")
    for _ in range(rounds // 15):
        over_stdio([[read]])
    over_http([read] * 50 * rounds)
    for command in (["tool:list"], ["change:list"], ["audit:show", "--path", "docs/draft.txt"]):
        subprocess.run(["toolcell", *command], check=True, stdout=subprocess.DEVNULL)


with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as project:
    os.chdir(project)
    os.environ.update(TOOLCELL_HOME=home, TOOLCELL_TRUST="1")
    with HTTPServer(("127.0.0.1", 0), partial(Site, directory=project)) as pages:
        threading.Thread(target=pages.serve_forever, daemon=True).start()
        site = f"http://127.0.0.1:{pages.server_port}"
        # The builder's own settings must not send the training's spans anywhere else.
        for name in [name for name in os.environ if name.startswith("OTEL_")]:
            del os.environ[name]
        os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = site
        train(int(sys.argv[1]) if sys.argv[1:] else 300, site)
