"""What the mock needs to know about a model API."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

Json = dict[str, Any]
Kind = Literal["user", "assistant", "call", "result", "system"]


class Entry(NamedTuple):
    kind: Kind
    text: str


@dataclass(frozen=True)
class Request:
    model: str
    conversation: list[Entry]
    streaming: bool
    # "side" is the CLI's own errand, such as naming the conversation.
    purpose: Literal["turn", "side", "compact"]


@dataclass(frozen=True)
class Response:
    status: int
    body: Json
    headers: dict[str, str] = field(default_factory=dict)


class Call(NamedTuple):
    tool: str
    arguments: Json


class Vendor(Protocol):
    keep_alive: str

    def serves(self, path: str) -> bool: ...

    def read(self, path: str, body: Json) -> Request | Response:
        """Returns a request for the model, or the response to a call that needs no model."""

    def error(self, mode: str, argument: str) -> Response | None:
        """Returns the HTTP error that a directive names, if it names one."""

    def shell(self, command: str, *, background: bool) -> Call: ...

    def subagent(self, name: str, prompt: str, *, background: bool) -> Call: ...

    def answer(self, request: Request, text: str, calls: list[Call]) -> Response:
        """Returns a whole answer: the calls if there are any, or else the text."""

    def stream(self, request: Request, text: Iterable[str], calls: list[Call]) -> Iterator[str]:
        """Yields the same as server-sent events, taking each piece of text only when it is due."""
