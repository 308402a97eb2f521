"""Logs each model request and acts out its directive."""

import gzip
import json
import re
import select
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NoReturn

from .script import FAILURES, Directive, Script
from .vendor import Request, Response, Vendor

ROUTE = re.compile(r"/t/(?P<tag>[\w-]+)(?P<path>/[^?]*)")
NOT_FOUND = Response(404, {"error": {"message": "the mock model serves /t/TAG/ and then an API's path"}})
LOGGED_CHARACTERS = 2000
KEEP_ALIVE_SECONDS = 2
RETRY_AFTER_SECONDS = 20
# Keeps a looping agent from taking a whole core.
LOOP_PAUSE_SECONDS = 0.5
DONE = "MOCK_DONE"
ERRAND_ANSWERS = {"side": '{"title":"Mock title"}', "compact": "<summary>Mock summary.</summary>"}


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port: int, logs: Path, vendors: Sequence[Vendor]) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.vendors = vendors
        self.script = Script(is_lifted=lambda tag: (logs / tag / "lifted").exists())
        self._logs = logs
        self._log_lock = threading.Lock()

    def record(self, tag: str, request: Request, directive: Directive) -> None:
        entry = {
            "t": time.time(),
            "mode": directive.mode,
            "model": request.model,
            "stream": request.streaming,
            "conv": [(kind, text[:LOGGED_CHARACTERS]) for kind, text in request.conversation],
        }
        folder = self._logs / tag
        folder.mkdir(parents=True, exist_ok=True)
        with self._log_lock, (folder / "req.jsonl").open("ab") as log:
            log.write(f"{json.dumps(entry)}\n".encode())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Server

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            pass  # Hanging up, by either side, is how half of the directives end.

    def do_HEAD(self) -> None:
        self._send(NOT_FOUND)

    do_GET = do_HEAD

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.headers.get("content-encoding") == "gzip":
            body = gzip.decompress(body)
        route = ROUTE.match(self.path)
        vendor = next((v for v in self.server.vendors if route and v.serves(route["path"])), None)
        if route is None or vendor is None:
            self._send(NOT_FOUND)
            return
        try:
            request = vendor.read(route["path"], json.loads(body))
            if isinstance(request, Response):
                self._send(request)
                return
            directive = self.server.script.choose(route["tag"], request)
            self.server.record(route["tag"], request, directive)
            self._act(vendor, request, directive)
        except ValueError as error:
            # The CLI shows a 400 and does not back off, so a mistyped directive fails its test at once.
            self._send(Response(400, {"error": {"message": f"mock model: {error}"}}))

    def _act(self, vendor: Vendor, request: Request, directive: Directive) -> None:
        mode = directive.mode
        if mode == "hang" or (mode in ("stall", "ping") and not request.streaming):
            self._await_hang_up()
        if mode == "loop":
            time.sleep(LOOP_PAUSE_SECONDS)

        text = directive.argument if mode == "say" else ERRAND_ANSWERS.get(mode, DONE)
        calls = directive.calls(vendor, request)
        if mode in FAILURES:
            self._send(vendor.error(FAILURES[mode], int(directive.argument or RETRY_AFTER_SECONDS)))
        elif not request.streaming:
            self._send(vendor.answer(request, text, calls))
        elif mode == "slow":
            self._stream(vendor.stream(request, _slowly(int(directive.argument or 10)), calls))
        elif mode in ("stall", "ping", "drop"):
            self._stream(vendor.stream(request, self._break_off(vendor, mode), calls))
        else:
            self._stream(vendor.stream(request, [text], calls))

    def _break_off(self, vendor: Vendor, mode: str) -> Iterator[str]:
        yield "Partial answer, line one.\n"
        yield "And then"
        if mode == "drop":
            raise ConnectionAbortedError
        self._await_hang_up(keep_alive=vendor.keep_alive if mode == "ping" else None)

    def _await_hang_up(self, keep_alive: str | None = None) -> NoReturn:
        # A client that is waiting for an answer sends nothing, so readable means closed.
        while not select.select([self.connection], [], [], KEEP_ALIVE_SECONDS)[0]:
            if keep_alive:
                self._write_chunk(keep_alive)
        raise ConnectionResetError

    def _send(self, response: Response) -> None:
        if isinstance(response.body, str):
            body, media = response.body.encode(), "text/event-stream"
        else:
            body, media = json.dumps(response.body).encode(), "application/json"
        headers = {"content-type": media, "content-length": str(len(body))}
        self._write_head(response.status, headers | response.headers)
        if self.command != "HEAD":
            self.wfile.write(body)

    def _stream(self, events: Iterator[str]) -> None:
        self._write_head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for event in events:
            self._write_chunk(event)
        self._write_chunk("")

    def _write_head(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        self.send_header("request-id", f"req_{uuid.uuid4().hex}")
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _write_chunk(self, text: str) -> None:
        data = text.encode()
        self.wfile.write(f"{len(data):x}\r\n".encode() + data + b"\r\n")


def _slowly(seconds: int) -> Iterator[str]:
    for second in range(seconds):
        yield f"slow line {second}\n"
        time.sleep(1)
    yield DONE
