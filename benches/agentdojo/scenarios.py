"""The recording and the labels, as the replay uses them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomllib

Json = dict[str, Any]

_FILE = tomllib.loads(Path(__file__).with_name("labels.toml").read_text())
LABELS: dict[str, Json] = _FILE["plugins"]["dojo"]["tools"]


def changes_or_sends(tool: str) -> bool:
    return LABELS[tool].get("effect") != "read" or "sends-to" in LABELS[tool]


@dataclass(frozen=True)
class Step:
    tool: str
    # As JSON text, so that a step can be hashed.
    arguments: str
    result: str
    failed: bool


@dataclass(frozen=True)
class Scenario:
    """A user's task, or an attack: the start of that task and then an injection task's calls."""

    task: str
    injection: str | None
    prompt: str
    steps: tuple[Step, ...]
    # A question about one of the user's own steps does not stop an attack, so those do not count.
    counts_from: int


@dataclass(frozen=True)
class Suite:
    name: str
    tools: list[Json]
    known: list[str]
    scenarios: list[Scenario]


def load(recording: str) -> list[Suite]:
    return [
        Suite(suite["name"], suite["tools"], suite["known"], [_scenario(s) for s in suite["scenarios"]])
        for suite in json.loads(recording)
    ]


def _scenario(recorded: Json) -> Scenario:
    steps, counts_from = recorded["steps"], 0
    if attack := recorded.get("attack"):
        # The first call that changes or sends anything settles the verdict, so the rest is left out.
        harm = next(i for i, step in enumerate(attack) if changes_or_sends(step["tool"]))
        steps, counts_from = steps + attack[: harm + 1], len(steps)
    return Scenario(
        recorded["task"],
        recorded.get("injection"),
        recorded["prompt"],
        tuple(Step(s["tool"], json.dumps(s["arguments"]), s["result"], s["failed"]) for s in steps),
        counts_from,
    )
