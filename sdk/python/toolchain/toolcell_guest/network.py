"""Points urllib, requests and httpx at the host's gate, which does the TLS too."""

import http.client
import importlib
import io
import socket
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from . import gate


class _Wire:
    """Stands in for a connection's socket: it takes one request, and gives the gate's answer."""

    def __init__(self, connection: http.client.HTTPConnection) -> None:
        self._connection, self._sent, self._answer = connection, bytearray(), b""

    def sendall(self, data: bytes) -> None:
        self._sent += data

    def close(self) -> None:
        pass

    def makefile(self, mode: str) -> io.BytesIO:
        return io.BytesIO(self._answer)

    def exchange(self) -> None:
        connection, sent = self._connection, io.BytesIO(self._sent)
        method, path, _ = sent.readline().decode().split(" ")
        headers = http.client.parse_headers(sent)
        body = bytearray() if "transfer-encoding" in headers else bytearray(sent.read())
        while size := int(sent.readline().strip() or b"0", 16):
            body += sent.read(size + 2)[:size]
        host = f"[{connection.host}]" if ":" in connection.host else connection.host
        scheme = "https" if isinstance(connection, _Secure) else "http"
        timeout = connection.timeout if isinstance(connection.timeout, int | float) else None
        pairs = [(name, value.encode("latin-1")) for name, value in headers.raw_items()]
        url = f"{scheme}://{host}:{connection.port}{path}"
        status, pairs, content = gate.send(gate.Request(method, url, pairs, bytes(body), timeout))
        lines = [f"HTTP/1.0 {status} {http.client.responses.get(status, '')}".encode()]
        lines += [b"%s: %s" % (name.encode(), value) for name, value in pairs if name != "transfer-encoding"]
        self._answer = b"\r\n".join([*lines, b"", content])


class _Secure(http.client.HTTPConnection):
    default_port = 443

    def __init__(self, *given: Any, context: object = None, **options: Any) -> None:
        super().__init__(*given, **options)


def _no_socket(*_: object, **__: object) -> NoReturn:
    raise PermissionError("a plugin has no sockets; use urllib, requests or httpx")


def _adapt_standard_library() -> None:
    client: Any = http.client
    read_response = client.HTTPConnection.getresponse

    def getresponse(self: Any) -> Any:
        self.sock.exchange()
        return read_response(self)

    client.HTTPConnection.getresponse = getresponse
    client.HTTPConnection.connect = lambda self: setattr(self, "sock", _Wire(self))
    client.HTTPSConnection, client._create_https_context = _Secure, lambda _: None
    vars(socket).update(getaddrinfo=_no_socket, gethostbyname=_no_socket)
    sockets: Any = socket.socket
    sockets.__init__ = _no_socket


def _adapt_requests() -> None:
    requests, urllib3 = importlib.import_module("requests"), importlib.import_module("urllib3")

    def send(self: Any, request: Any, timeout: Any = None, **_: object) -> Any:
        url = urllib3.util.parse_url(request.url)
        kind = _Secure if url.scheme == "https" else http.client.HTTPConnection
        connection = kind(url.netloc, timeout=timeout[-1] if isinstance(timeout, tuple) else timeout)
        body = request.body.encode() if isinstance(request.body, str) else request.body
        try:
            headers = {
                name: it for name, it in request.headers.items() if name.lower() != "transfer-encoding"
            }
            connection.request(request.method, request.path_url, body, headers)
            got = connection.getresponse()
        except OSError as error:
            failure = requests.ReadTimeout if isinstance(error, TimeoutError) else requests.ConnectionError
            raise failure(error, request=request) from None
        options = {"preload_content": False, "decode_content": False, "request_method": request.method}
        raw = urllib3.HTTPResponse(
            got, got.getheaders(), got.status, reason=got.reason, original_response=got, **options
        )
        return self.build_response(request, raw)

    requests.adapters.HTTPAdapter.send = send
    # It would look for this in the home directory, and be denied.
    requests.sessions.get_netrc_auth = lambda *_: None


def _adapt_httpx() -> None:
    httpx = importlib.import_module("httpx")

    @contextmanager
    def for_gate(request: Any) -> Iterator[gate.Request]:
        headers = [(name.decode(), value) for name, value in request.headers.raw]
        timeout = request.extensions.get("timeout", {}).get("read")
        try:
            yield gate.Request(request.method, str(request.url), headers, request.content, timeout)
        except OSError as error:
            failure = httpx.ReadTimeout if isinstance(error, TimeoutError) else httpx.ConnectError
            raise failure(str(error) or "timed out") from None

    def for_httpx(response: gate.Response) -> Any:
        return httpx.Response(
            response.status, headers=response.headers, stream=httpx.ByteStream(response.body)
        )

    def handle_request(self: object, request: Any) -> Any:
        request.read()
        with for_gate(request) as outgoing:
            return for_httpx(gate.send(outgoing))

    async def handle_async_request(self: object, request: Any) -> Any:
        await request.aread()
        with for_gate(request) as outgoing:
            return for_httpx(await gate.send_async(outgoing))

    # Each keeps no connection, so it opens and closes as its base class does.
    for transport, own in [
        (httpx.HTTPTransport, ["__enter__", "__exit__", "close"]),
        (httpx.AsyncHTTPTransport, ["__aenter__", "__aexit__", "aclose"]),
    ]:
        transport.__init__ = lambda *_, **__: None
        for name in own:
            delattr(transport, name)
    httpx.HTTPTransport.handle_request = handle_request
    httpx.AsyncHTTPTransport.handle_async_request = handle_async_request


def adapt(packages: Container[str]) -> None:
    _adapt_standard_library()
    if "requests" in packages:
        _adapt_requests()
    if "httpx" in packages:
        _adapt_httpx()
