"""The Gemini API, with the tool names of Gemini CLI."""

import json
import re
from collections.abc import Iterable, Iterator

from .vendor import ROLES, Call, Entry, Failure, Json, Manner, Request, Response

PATH = re.compile(r"/v1(beta)?/models/[^/:]+:\w+")
USAGE = {
    "promptTokenCount": 140,
    "cachedContentTokenCount": 40,
    "candidatesTokenCount": 6,
    "thoughtsTokenCount": 4,
    "totalTokenCount": 150,
}
ERRORS = {
    "401": (401, "UNAUTHENTICATED", "API key not valid. Please pass a valid API key."),
    "429": (429, "RESOURCE_EXHAUSTED", "Too many requests in a minute."),
    "500": (500, "INTERNAL", "Internal server error"),
    "529": (503, "UNAVAILABLE", "The model is overloaded. Please try again later."),
    "ctx": (
        400,
        "INVALID_ARGUMENT",
        "The input token count (1250000) exceeds the maximum number of tokens allowed (1048576).",
    ),
    "plan": (429, "RESOURCE_EXHAUSTED", "Your quota will reset after {wait}s."),
    "quota": (429, "RESOURCE_EXHAUSTED", "This project has exceeded its spending cap."),
    "usage": (429, "RESOURCE_EXHAUSTED", "Your quota will reset after {wait}s."),
}


class Gemini:
    keep_alive = ": keep-alive\n\n"

    def serves(self, path: str) -> bool:
        return PATH.fullmatch(path) is not None

    def read(self, path: str, body: Json) -> Request | Response:
        model, _, method = path.rpartition("/")[2].partition(":")
        if method == "countTokens":
            return Response(200, {"totalTokens": USAGE["promptTokenCount"]})
        conversation = [entry for content in body["contents"] for entry in _entries(content)]
        groups = body.get("tools") or []
        tools = frozenset(tool["name"] for group in groups for tool in group.get("functionDeclarations", []))
        streaming = method == "streamGenerateContent"
        return Request(model, conversation, streaming, tools, "turn" if tools else "side")

    def error(self, failure: Failure, wait: int) -> Response:
        code, status, message = ERRORS[failure]
        details = []
        if failure in ("429", "usage"):
            details.append(_detail("RetryInfo", retryDelay=f"{wait}s"))
        if failure == "usage":
            # Without this reason and domain, the CLI takes a wait of a few minutes for a rate limit.
            details.append(
                _detail("ErrorInfo", reason="QUOTA_EXHAUSTED", domain="cloudcode-pa.googleapis.com")
            )
        error = {"code": code, "status": status, "message": message.format(wait=wait), "details": details}
        return Response(code, {"error": error})

    def shell(self, request: Request, command: str, manner: Manner) -> Call:
        arguments = {"command": command, "description": "mock call", "is_background": manner == "bg"}
        return Call("run_shell_command", arguments)

    def subagent(self, request: Request, name: str, prompt: str, *, background: bool) -> Call:
        return Call("invoke_agent", {"agent_name": "generalist", "prompt": prompt})

    def answer(self, request: Request, text: str, calls: list[Call]) -> Response:
        return Response(200, _ending(text, calls))

    def stream(self, request: Request, text: Iterable[str], calls: list[Call]) -> Iterator[str]:
        for piece in [] if calls else text:
            yield _data(_candidate([{"text": piece}]))
        yield _data(_ending("", calls))


def _entries(content: Json) -> Iterator[Entry]:
    for part in content.get("parts", []):
        match part:
            case {"functionCall": call}:
                yield Entry("call", json.dumps(call.get("args")))
            case {"functionResponse": result}:
                yield Entry("result", json.dumps(result.get("response")))
            case {"text": text}:
                yield Entry(ROLES.get(content.get("role", "user"), "system"), text)


def _detail(kind: str, **fields: str) -> Json:
    return {"@type": f"type.googleapis.com/google.rpc.{kind}"} | fields


def _candidate(parts: list[Json], **fields: str) -> Json:
    return {"candidates": [{"content": {"role": "model", "parts": parts}, **fields}], "usageMetadata": USAGE}


def _ending(text: str, calls: list[Call]) -> Json:
    parts: list[Json] = [{"functionCall": {"name": call.tool, "args": call.arguments}} for call in calls]
    return _candidate(parts or [{"text": text}], finishReason="STOP")


def _data(chunk: Json) -> str:
    return f"data: {json.dumps(chunk)}\n\n"
