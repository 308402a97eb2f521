"""Finds the directive that a request is under."""

import json
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import get_args

from .vendor import Call, Failure, Request, Vendor

PATTERN = re.compile(r"(@@|%%)(?:(?P<times>\d+)\*)?(?P<mode>\w+) ?(?P<argument>.*?)\1", re.DOTALL)
DONE_AFTER_ONE_RESULT = {"tool", "bg", "ask", "call", "sub"}
FAILURES: dict[str, Failure] = {failure: failure for failure in get_args(Failure)}
FAULTS = {"hang", "stall", "ping", "drop", "loop", *FAILURES}
LIMIT_SECONDS = 3600


@dataclass(frozen=True)
class Directive:
    mode: str
    argument: str = ""
    times: int | None = None
    sequel: str = ""

    def calls(self, vendor: Vendor, request: Request) -> list[Call]:
        first, _, rest = self.argument.partition(" ")
        match self.mode:
            case "tool" | "bg" | "ask" as manner:
                return [vendor.shell(request, command, manner) for command in self.argument.split(" ;; ")]
            case "loop":
                return [vendor.shell(request, self.argument, "tool")]
            case "call":
                return [Call(first, json.loads(rest or "{}"))]
            case "sub":
                return [
                    vendor.subagent(
                        request, f"mock sub {n}", f"subtask {n} @@{task}@@", background=first == "bg"
                    )
                    for n, task in enumerate(rest.split(" ;; "))
                ]
            case _:
                return []


OK = Directive("ok")


class Script:
    """Remembers, for each tag, how much of an `N*` allowance is spent and when a usage limit resets."""

    def __init__(self, is_lifted: Callable[[str], bool]) -> None:
        self._is_lifted = is_lifted
        self._uses: Counter[tuple[str, Directive]] = Counter()
        self._resets: dict[tuple[str, Directive], int] = {}
        self._lock = threading.Lock()

    def choose(self, tag: str, request: Request) -> Directive:
        directive = _in_force(request)
        if directive.mode in FAULTS and self._is_lifted(tag):
            directive = OK
        # A conversation that is too long to answer is too long to summarize.
        if request.purpose == "compact" and directive.mode == "ctx":
            return directive
        if request.purpose != "turn":
            return Directive(request.purpose)
        key = tag, directive
        with self._lock:
            self._uses[key] += 1
            if directive.times is not None and self._uses[key] > directive.times:
                return OK
            if directive.mode not in ("plan", "usage"):
                return directive
            now = int(time.time())
            left = self._resets.setdefault(key, now + int(directive.argument or LIMIT_SECONDS)) - now
            return Directive(directive.mode, str(left)) if left > 0 else OK


def _last_in(text: str) -> Directive | None:
    directive = None
    for found in PATTERN.finditer(text):
        times = int(found["times"]) if found["times"] else None
        argument, _, sequel = found["argument"].partition(" ==> ")
        directive = Directive(found["mode"], argument, times, sequel)
    return directive


def _in_force(request: Request) -> Directive:
    directive = OK
    for kind, text in request.conversation:
        if kind == "user":
            directive = _last_in(text) or directive
        elif kind == "result" and directive.mode in DONE_AFTER_ONE_RESULT:
            directive = _last_in(f"@@{directive.sequel}@@") or OK
        elif kind == "assistant" and directive.mode == "fill":
            directive = Directive("ctx")
    return directive
