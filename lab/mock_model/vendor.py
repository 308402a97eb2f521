"""What the mock needs to know about a model API."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

Json = dict[str, Any]
Kind = Literal["user", "assistant", "call", "result", "system"]
Failure = Literal["401", "429", "500", "529", "ctx", "plan", "quota", "usage"]
# "ask" is a command that wants approval even where others run without it.
Manner = Literal["tool", "bg", "ask"]

ROLES: dict[str, Kind] = {"user": "user", "assistant": "assistant", "model": "assistant"}


class Entry(NamedTuple):
    kind: Kind
    text: str


@dataclass(frozen=True)
class Request:
    model: str
    conversation: list[Entry]
    streaming: bool
    tools: frozenset[str]
    # "side" is the CLI's own errand, such as naming the conversation.
    purpose: Literal["turn", "side", "compact"]


@dataclass(frozen=True)
class Response:
    status: int
    # Text is sent as server-sent events.
    body: Json | str
    headers: dict[str, str] = field(default_factory=dict)


class Call(NamedTuple):
    tool: str
    arguments: Json


def event(kind: str, **fields: object) -> str:
    """A server-sent event that repeats its name in its data."""
    return f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n"


class Vendor(Protocol):
    keep_alive: str

    def serves(self, path: str) -> bool: ...

    def read(self, path: str, body: Json) -> Request | Response:
        """Returns a request for the model, or the response to a call that needs no model."""

    def error(self, failure: Failure, wait: int) -> Response:
        """Returns a refusal. A rate limit or a usage limit ends in `wait` seconds."""

    def shell(self, request: Request, command: str, manner: Manner) -> Call: ...

    def subagent(self, request: Request, name: str, prompt: str, *, background: bool) -> Call: ...

    def answer(self, request: Request, text: str, calls: list[Call]) -> Response:
        """Returns a whole answer: the calls if there are any, or else the text."""

    def stream(self, request: Request, text: Iterable[str], calls: list[Call]) -> Iterator[str]:
        """Yields the same as server-sent events, taking each piece of text only when it is due."""
