"""An event loop for asyncio that waits on WASI's pollables. The usual one needs a socket."""

import asyncio
from contextlib import ExitStack
from typing import Any

from wit_world.imports import monotonic_clock, poll


def first_ready(pollables: list[poll.Pollable], timeout: float | None) -> list[int]:
    """Waits, and gives the places of those that are ready. There is none if the time is up."""
    with ExitStack() as stack:
        timers = [] if timeout is None else [monotonic_clock.subscribe_duration(int(max(timeout, 0) * 1e9))]
        ready = poll.poll([*pollables, *map(stack.enter_context, timers)])
        return [place for place in ready if place < len(pollables)]


class Loop(asyncio.BaseEventLoop):
    def __init__(self) -> None:
        super().__init__()
        self._selector = self
        self._waiting: dict[asyncio.Future[None], poll.Pollable] = {}

    async def ready(self, pollable: poll.Pollable) -> None:
        future = self.create_future()
        self._waiting[future] = pollable
        try:
            await future
        finally:
            del self._waiting[future]

    def select(self, timeout: float | None) -> list[asyncio.Future[None]]:
        futures = [future for future in self._waiting if not future.done()]
        if not futures and timeout is None:
            raise RuntimeError("the tool awaits something that nothing will complete")
        return [futures[place] for place in first_ready([self._waiting[it] for it in futures], timeout)]

    def _process_events(self, futures: list[asyncio.Future[None]]) -> None:
        for future in futures:
            future.set_result(None)

    def _write_to_self(self) -> None:
        """There is no other thread that could have to wake the loop."""

    def run_in_executor(self, _: Any, func: Any, *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        async def on_this_thread() -> Any:
            return func(*args)

        return self.create_task(on_this_thread())


def install() -> None:
    for module in (asyncio, asyncio.events):
        vars(module)["new_event_loop"] = Loop
