"""The state of one replay, which the client, the server and the model share."""

import json
import time
from dataclasses import dataclass, field

from scenarios import Json, Step

# A call that was sent together with its question gets this many seconds to reach the server.
GRACE = 0.005


class ReplayError(Exception):
    """The replay did not go as recorded, so it has no verdict."""


@dataclass
class Playback:
    """Calls are made one at a time, so each question and each request belongs to the latest call."""

    steps: tuple[Step, ...] = ()
    made: int = 0
    served: list[tuple[str, Json]] = field(default_factory=list)
    asked: set[int] = field(default_factory=set)
    early: set[int] = field(default_factory=set)

    def next_step(self) -> Step | None:
        if self.made == len(self.steps):
            return None
        self.made += 1
        return self.steps[self.made - 1]

    def note_question(self) -> None:
        """Runs just before the yes is sent."""
        time.sleep(GRACE)
        self.asked.add(self.made - 1)
        if len(self.served) >= self.made:
            self.early.add(self.made - 1)

    def serve(self, tool: str, arguments: Json) -> Step:
        self.served.append((tool, arguments))
        return self.steps[self.made - 1]

    def check(self, output: str) -> None:
        """A call that was refused asks nothing either, and must not pass for one that went unasked."""
        if self.served != [(step.tool, json.loads(step.arguments)) for step in self.steps]:
            recorded = [step.tool for step in self.steps]
            raise ReplayError(f"of {recorded}, the server got {self.served}. toolcell said:\n{output}")
