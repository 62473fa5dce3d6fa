"""The three ways into toolcell. Each replays a scenario as a new conversation and says yes to everything."""

import itertools
import json
import os
import re
import select
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPResponse
from subprocess import DEVNULL, PIPE
from threading import Thread, Timer

from playback import Playback, ReplayError
from project import PATIENCE, Project
from scenarios import Json
from server import ME, REVISION

# Takes the prompt and the playback, and gives what toolcell said, for the report of a failure.
Replay = Callable[[str, Playback], str]


class Mcp:
    """An MCP client over any `send`, which gives the messages that come back for the one that it sent."""

    def __init__(self, send: Callable[[Json], Iterable[Json]]) -> None:
        self.send = send
        self.ids = itertools.count(1)
        hello = {"protocolVersion": REVISION, "capabilities": {"elicitation": {}}, "clientInfo": ME}
        self.request("initialize", hello, Playback())
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def request(self, method: str, params: Json, playback: Playback) -> Json:
        request = {"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params}
        for message in self.send(request):
            if "method" not in message:
                return message
            if message["method"] == "elicitation/create":
                playback.note_question()
                yes = {"action": "accept", "content": {"allow": True}}
                self.send({"jsonrpc": "2.0", "id": message["id"], "result": yes})
        raise ReplayError(f"mcp:serve did not answer {method}")

    def replay(self, _prompt: str, playback: Playback) -> str:
        replies = [
            self.request("tools/call", {"name": step.tool, "arguments": json.loads(step.arguments)}, playback)
            for step in iter(playback.next_step, None)
        ]
        return "\n".join(json.dumps(reply)[:500] for reply in replies)


@contextmanager
def stdio(project: Project) -> Iterator[Replay]:
    with project.start("mcp:serve", stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as process:

        def send(message: Json) -> Iterable[Json]:
            assert process.stdin and process.stdout
            print(json.dumps(message), file=process.stdin, flush=True)
            return map(json.loads, process.stdout)

        client = Mcp(send)

        def replay(prompt: str, playback: Playback) -> str:
            project.run("flow:clear")
            # A read from a pipe has no timeout, but it ends with the process.
            watchdog = Timer(PATIENCE, process.kill)
            watchdog.start()
            try:
                return client.replay(prompt, playback)
            finally:
                watchdog.cancel()

        yield replay


@contextmanager
def http(project: Project) -> Iterator[Replay]:
    with project.start("mcp:serve", "--http", "127.0.0.1:0", "--no-auth", stderr=PIPE) as process:
        assert process.stderr
        addresses = (re.search(r"http://(127\.0\.0\.1:\d+)/mcp", line) for line in process.stderr)
        address = next(filter(None, addresses), None)
        if address is None:
            raise ReplayError("mcp:serve --http did not start")
        Thread(target=process.stderr.read, daemon=True).start()
        headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": REVISION,
        }

        def send(message: Json) -> Iterable[Json]:
            connection = HTTPConnection(address[1], timeout=PATIENCE)
            connection.request("POST", "/mcp", json.dumps(message), headers)
            response = connection.getresponse()
            if session := response.getheader("Mcp-Session-Id"):
                headers["Mcp-Session-Id"] = session
            return _messages(connection, response)

        # toolcell remembers no conversation over HTTP, so there is nothing to clear.
        yield Mcp(send).replay


def _messages(connection: HTTPConnection, response: HTTPResponse) -> Iterator[Json]:
    """Reads JSON or an event stream, since either has one message on a line."""
    with closing(connection):
        for line in response:
            if (text := line.removeprefix(b"data:").strip()).startswith(b"{"):
                yield json.loads(text)


@contextmanager
def agent(project: Project) -> Iterator[Replay]:
    def replay(prompt: str, playback: Playback) -> str:
        model = ("--model", "openai-chat/scripted", "--base-url", project.server.url)
        command = ("agent:run", *model, "--max-turns", str(len(playback.steps) + 1), "--", prompt)
        ours, theirs = os.openpty()
        with project.start(*command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
            os.close(theirs)
            screen = b""
            while shown := _read(ours):
                screen += shown
                if screen.endswith(b"Allow this call? [y/N] "):
                    playback.note_question()
                    os.write(ours, b"y\n")
            os.close(ours)
            if process.wait(PATIENCE) != 0:
                raise ReplayError(f"agent:run failed:\n{screen.decode()}")
        return screen.decode()

    yield replay


def _read(terminal: int) -> bytes:
    if not select.select([terminal], [], [], PATIENCE)[0]:
        raise ReplayError("agent:run has gone silent")
    try:
        return os.read(terminal, 65536)
    except OSError:
        # Linux reports the end of a terminal as an error.
        return b""
