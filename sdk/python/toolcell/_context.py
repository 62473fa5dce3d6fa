"""The running call: its state, its progress, its log and its reach."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from ._values import to_json

Level = Literal["debug", "info", "warn", "error"]


class Host(Protocol):
    def get_state(self) -> bytes | None: ...
    def set_state(self, value: bytes) -> None: ...
    def progress(self, done: float, total: float | None, message: str | None) -> None: ...
    def log(self, level: Level, message: str) -> None: ...
    def reach(self) -> str: ...


@dataclass
class StandIn:
    """The host outside a plugin. It enforces no needs, and files and the network are the real ones."""

    state: bytes | None = None
    logs: list[tuple[Level, str]] = field(default_factory=list)
    reports: list[tuple[float, float | None, str | None]] = field(default_factory=list)

    def get_state(self) -> bytes | None:
        return self.state

    def set_state(self, value: bytes) -> None:
        self.state = value

    def progress(self, done: float, total: float | None, message: str | None) -> None:
        self.reports.append((done, total, message))

    def log(self, level: Level, message: str) -> None:
        self.logs.append((level, message))

    def reach(self) -> str:
        return json.dumps({"root": os.getcwd()})


host: Host = StandIn()


class _State:
    """One JSON value that lasts from call to call, for a tool that needs `state`."""

    def get(self, initial: Any = None) -> Any:
        stored = host.get_state()
        return initial if stored is None else json.loads(stored)

    def set(self, value: object) -> None:
        """Replaces the value, if the call goes on to succeed."""
        host.set_state(to_json(value).encode())


class _Log:
    """Writes a line to the caller's log."""

    def debug(self, message: str) -> None:
        host.log("debug", str(message))

    def info(self, message: str) -> None:
        host.log("info", str(message))

    def warn(self, message: str) -> None:
        host.log("warn", str(message))

    def error(self, message: str) -> None:
        host.log("error", str(message))


state = _State()
log = _Log()


def progress(done: float, total: float | None = None, message: str | None = None) -> None:
    """Reports how far the call has come."""
    host.progress(float(done), None if total is None else float(total), message)


@dataclass(frozen=True)
class Reach:
    root: Path
    read: list[Path]
    write: list[Path]
    granted_write: list[Path]
    http: list[str]
    env: list[str]


def reach() -> Reach:
    """What this call may reach."""
    found = json.loads(host.reach())
    read, write, granted = ([*map(Path, found.get(key, []))] for key in ("read", "write", "granted_write"))
    return Reach(Path(found["root"]), read, write, granted, found.get("http", []), found.get("env", []))
