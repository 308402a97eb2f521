"""Finds the directive that a request is under."""

import json
import re
import threading
from collections import Counter
from dataclasses import dataclass

from .vendor import Call, Request, Vendor

PATTERN = re.compile(r"(@@|%%)(?:(?P<times>\d+)\*)?(?P<mode>\w+) ?(?P<argument>.*?)\1", re.DOTALL)
DONE_AFTER_ONE_RESULT = {"tool", "bg", "call", "sub"}


@dataclass(frozen=True)
class Directive:
    mode: str
    argument: str = ""
    times: int | None = None

    def calls(self, vendor: Vendor) -> list[Call]:
        first, _, rest = self.argument.partition(" ")
        match self.mode:
            case "tool" | "bg" | "loop":
                return [vendor.shell(self.argument, background=self.mode == "bg")]
            case "call":
                return [Call(first, json.loads(rest or "{}"))]
            case "sub":
                return [
                    vendor.subagent(f"mock sub {n}", f"subtask {n} @@{task}@@", background=first == "bg")
                    for n, task in enumerate(rest.split(" ;; "))
                ]
            case _:
                return []


OK = Directive("ok")


class Script:
    """Remembers, for each tag, how much of an `N*` allowance is spent."""

    def __init__(self) -> None:
        self._uses: Counter[tuple[str, Directive]] = Counter()
        self._lock = threading.Lock()

    def choose(self, tag: str, request: Request) -> Directive:
        if request.purpose != "turn":
            return Directive(request.purpose)
        directive = _in_force(request)
        if directive.times is None:
            return directive
        with self._lock:
            self._uses[tag, directive] += 1
            return directive if self._uses[tag, directive] <= directive.times else OK


def _in_force(request: Request) -> Directive:
    directive = OK
    for kind, text in request.conversation:
        if kind == "user":
            for found in PATTERN.finditer(text):
                times = int(found["times"]) if found["times"] else None
                directive = Directive(found["mode"], found["argument"], times)
        elif kind == "result" and directive.mode in DONE_AFTER_ONE_RESULT:
            directive = OK
    return directive
