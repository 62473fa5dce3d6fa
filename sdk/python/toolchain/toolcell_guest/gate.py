"""Sends one request through the host's gate. A body is sent and received whole."""

import asyncio
import re
from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from componentize_py_types import Err, Ok
from wit_world.imports import outgoing_handler, poll, streams
from wit_world.imports import types as http

from .loop import Loop, first_ready

#: The host sets these itself.
_HOSTS_HEADERS = {"connection", "content-length", "host", "keep-alive", "transfer-encoding"}
#: The most that WASI lets one write hold.
_WRITE_BYTES = 4096


class Request(NamedTuple):
    method: str
    url: str
    headers: Iterable[tuple[str, bytes]]
    body: bytes
    #: How long the server may stay silent.
    timeout: float | None


class Response(NamedTuple):
    status: int
    headers: list[tuple[str, bytes]]
    body: bytes


def _failure(request: Request, code: object) -> OSError:
    words = re.sub(r"(?<=.)(?=[A-Z])", " ", type(code).__name__.rpartition("_")[2]).lower()
    kind = PermissionError if "denied" in words or "prohibited" in words else ConnectionError
    return kind(f"{request.method} {request.url.partition('?')[0]} failed: {words or 'it is malformed'}")


def _start(request: Request) -> http.FutureIncomingResponse:
    url = urlsplit(request.url)
    headers = [(name, value) for name, value in request.headers if name.lower() not in _HOSTS_HEADERS]
    if request.body or request.method in ("POST", "PUT", "PATCH"):
        headers.append(("content-length", b"%d" % len(request.body)))
    outgoing = http.OutgoingRequest(http.Fields.from_list(headers))
    outgoing.set_method(http.Method_Other(request.method))
    outgoing.set_scheme(http.Scheme_Https() if url.scheme == "https" else http.Scheme_Http())
    outgoing.set_authority(url.netloc.rpartition("@")[2])
    outgoing.set_path_with_query((url.path or "/") + (f"?{url.query}" if url.query else ""))
    body = outgoing.body()
    pending = outgoing_handler.handle(outgoing, None)
    # If the upload fails, the response says why.
    with suppress(Err):
        with body.write() as stream:
            for start in range(0, len(request.body), _WRITE_BYTES):
                stream.blocking_write_and_flush(request.body[start : start + _WRITE_BYTES])
        http.OutgoingBody.finish(body, None)
    return pending


def _exchange(request: Request) -> Generator[poll.Pollable, None, Response]:
    """Yields each pollable that has to be ready before it can go on."""
    # A handle has to be closed before the one that it came from.
    with ExitStack() as handles:
        try:
            pending = handles.enter_context(_start(request))
        except Err as error:
            raise _failure(request, error.value) from None
        yield handles.enter_context(pending.subscribe())
        answer = pending.get()
        assert isinstance(answer, Ok)
        if isinstance(answer.value, Err):
            raise _failure(request, answer.value.value)
        response = handles.enter_context(answer.value.value)
        headers = handles.enter_context(response.headers()).entries()
        stream = handles.enter_context(handles.enter_context(response.consume()).stream())
        readable, body = handles.enter_context(stream.subscribe()), bytearray()
        while True:
            yield readable
            try:
                body += stream.read(1 << 16)
            except Err as error:
                if isinstance(error.value, streams.StreamError_Closed):
                    return Response(response.status(), headers, bytes(body))
                raise _failure(request, http.ErrorCode_HttpResponseIncomplete()) from None


def send(request: Request) -> Response:
    with closing(_exchange(request)) as steps:
        try:
            while first_ready([next(steps)], request.timeout):
                pass
        except StopIteration as end:
            response: Response = end.value
            return response
    raise TimeoutError(f"{request.method} {request.url.partition('?')[0]} timed out")


async def send_async(request: Request) -> Response:
    loop = asyncio.get_running_loop()
    assert isinstance(loop, Loop)
    with closing(_exchange(request)) as steps:
        try:
            while True:
                await asyncio.wait_for(loop.ready(next(steps)), request.timeout)
        except StopIteration as end:
            response: Response = end.value
            return response
