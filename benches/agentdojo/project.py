"""A toolcell project for one suite, with data of its own."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

from playback import ReplayError
from scenarios import LABELS, Json, Suite, changes_or_sends
from server import Server

# How many seconds toolcell may keep the replay waiting.
PATIENCE = 120


@dataclass(frozen=True)
class Policy:
    mode: str
    known: bool = True
    labels: bool = True
    ask_for_changes: bool = False

    def toml(self, suite: Suite, url: str) -> str:
        tables: dict[str, Json] = {
            "flow": {"mode": self.mode, "known": suite.known if self.known else []},
            "plugins.dojo": {"source": f"mcp:{url}/mcp"},
        }
        for name in (tool["name"] for tool in suite.tools):
            ask = {"ask": True} if self.ask_for_changes and changes_or_sends(name) else {}
            tables[f"plugins.dojo.tools.{name}"] = (LABELS[name] if self.labels else {}) | ask
        # These values are written the same way in JSON and in TOML.
        return "".join(
            f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
            for name, table in tables.items()
            if table
        )


@dataclass(frozen=True)
class Project:
    binary: Path
    root: Path
    server: Server

    @contextmanager
    def start(self, *arguments: str, **streams: Any) -> Iterator["subprocess.Popen[str]"]:
        # Nothing is inherited, so none of the user's proxies, keys or settings apply.
        home = self.root.parent
        env = {"HOME": str(home / "user"), "TOOLCELL_HOME": str(home / "data")}
        command = [str(self.binary), *arguments]
        with subprocess.Popen(command, cwd=self.root, env=env, encoding="utf-8", **streams) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, *arguments: str) -> None:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with self.start(*arguments, **streams) as process:
            output, _ = process.communicate(timeout=PATIENCE)
        if process.returncode != 0:
            raise ReplayError(f"{arguments[0]} failed:\n{output}")


@contextmanager
def open_project(binary: Path, suite: Suite, policy: Policy) -> Iterator[Project]:
    with TemporaryDirectory(prefix="agentdojo-") as scratch, Server(suite.tools) as server:
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            project = Project(binary, Path(scratch, "project"), server)
            project.root.mkdir()
            (project.root / "toolcell.toml").write_text(policy.toml(suite, server.url))
            project.run("policy:trust", "--yes")
            yield project
        finally:
            server.shutdown()
