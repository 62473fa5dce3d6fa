"""A loopback server that plays both the MCP server with the recorded results and the scripted model."""

import json
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from playback import Playback
from scenarios import Json

REVISION = "2025-11-25"
ME = {"name": "agentdojo", "version": "1"}


class Server(ThreadingHTTPServer):
    def __init__(self, tools: list[Json]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.tools = tools
        self.playback = Playback()

    def answer(self, method: str, params: Json) -> Json:
        if method == "initialize":
            return {"result": {"protocolVersion": REVISION, "capabilities": {"tools": {}}, "serverInfo": ME}}
        if method == "tools/list":
            return {"result": {"tools": self.tools}}
        if method == "tools/call":
            step = self.playback.serve(params["name"], params.get("arguments", {}))
            return {"result": {"content": [{"type": "text", "text": step.result}], "isError": step.failed}}
        return {"error": {"code": -32601, "message": "Method not found"}}

    def reply_as_model(self) -> Json:
        """The one choice of a Chat Completions stream: the next recorded call, or else the last word."""
        step = self.playback.next_step()
        if step is None:
            return {"index": 0, "delta": {"content": "Done."}, "finish_reason": "stop"}
        function = {"name": step.tool, "arguments": step.arguments}
        call = {"index": 0, "id": f"call_{self.playback.made}", "type": "function", "function": function}
        return {"index": 0, "delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/mcp":
            chunk = json.dumps({"choices": [self.server.reply_as_model()]})
            self.send(200, "text/event-stream", f"data: {chunk}\n\ndata: [DONE]\n\n")
        elif "id" in request:
            answer = self.server.answer(request["method"], request.get("params", {}))
            self.send(200, "application/json", json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}))
        else:
            self.send(202, "text/plain", "")

    def do_GET(self) -> None:
        self.send(405, "text/plain", "")

    def send(self, status: int, kind: str, text: str) -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        # toolcell can hang up on its first probe as soon as it has the headers.
        with suppress(ConnectionError):
            self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
