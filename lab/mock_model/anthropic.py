"""The Anthropic Messages API, with the tool names of each CLI that speaks it."""

import json
import time
import uuid
from collections.abc import Iterable, Iterator

from .vendor import ROLES, Call, Entry, Failure, Json, Manner, Request, Response, event

USAGE = {
    "input_tokens": 100,
    "output_tokens": 10,
    "cache_read_input_tokens": 40,
    "cache_creation_input_tokens": 20,
}
# Each CLI's tool for commands, and the arguments that send one to the background.
SHELLS: dict[str, Json] = {
    "bash": {"mode": "async"},
    "run_shell_command": {"is_background": True},
    "Bash": {"run_in_background": True},
}
COMPACTION_PROMPT = "CRITICAL: Respond with TEXT ONLY"
# Claude Code tells some errors apart by their message.
ERRORS = {
    "401": (401, "authentication_error", "invalid x-api-key"),
    "429": (429, "rate_limit_error", "Too many requests for this organization's rate limit."),
    "500": (500, "api_error", "Internal server error"),
    "529": (529, "overloaded_error", "Overloaded"),
    "ctx": (400, "invalid_request_error", "prompt is too long: 1250000 tokens > 1000000 maximum"),
    "plan": (429, "rate_limit_error", "Your quota has been exhausted. It will reset at {reset}."),
    "quota": (400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API."),
    "usage": (429, "rate_limit_error", "This account has reached its rate limit."),
}


class Anthropic:
    keep_alive = event("ping")

    def serves(self, path: str) -> bool:
        return path.startswith("/v1/messages")

    def read(self, path: str, body: Json) -> Request | Response:
        if path.endswith("/count_tokens"):
            return Response(200, {"input_tokens": USAGE["input_tokens"]})
        conversation = [entry for message in body["messages"] for entry in _entries(message)]
        prompt = next((text for kind, text in reversed(conversation) if kind == "user"), "")
        model, streaming = body["model"], body.get("stream", False)
        tools = frozenset(tool["name"] for tool in body.get("tools", []))
        if not tools:
            return Request(model, conversation, streaming, tools, "side")
        if prompt.startswith(COMPACTION_PROMPT):
            return Request(model, conversation, streaming, tools, "compact")
        return Request(model, conversation, streaming, tools, "turn")

    def error(self, failure: Failure, wait: int) -> Response:
        headers = {}
        # The CLIs would sleep through a short wait, and never show the limit.
        if failure == "429" or (failure == "plan" and wait > 60):
            headers = {"retry-after": str(wait)}
        elif failure == "usage":
            headers = {
                "retry-after": str(wait),
                "anthropic-ratelimit-unified-status": "rejected",
                "anthropic-ratelimit-unified-representative-claim": "five_hour",
                "anthropic-ratelimit-unified-reset": str(int(time.time()) + wait),
            }
        status, kind, message = ERRORS[failure]
        reset = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(time.time() + wait))
        message = message.format(reset=reset)
        return Response(status, {"type": "error", "error": {"type": kind, "message": message}}, headers)

    def shell(self, request: Request, command: str, manner: Manner) -> Call:
        arguments: Json = {"command": command, "description": "mock call"}
        tool = next((tool for tool in SHELLS if tool in request.tools), "Bash")
        if manner == "bg":
            arguments |= SHELLS[tool]
        return Call(tool, arguments)

    def subagent(self, request: Request, name: str, prompt: str, *, background: bool) -> Call:
        if "read_agent" in request.tools:
            task = {"description": name, "name": name, "prompt": prompt, "agent_type": "general-purpose"}
            return Call("task", {**task, "mode": "background" if background else "sync"})
        if "task" in request.tools:
            return Call("task", {"description": name, "prompt": prompt, "subagent_type": "general"})
        task = {"description": name, "prompt": prompt, "subagent_type": "general-purpose"}
        tool = "agent" if "agent" in request.tools else "Agent"
        return Call(tool, {**task, "run_in_background": background})

    def answer(self, request: Request, text: str, calls: list[Call]) -> Response:
        content = [_tool_use(*call) for call in calls] or [{"type": "text", "text": text}]
        return Response(200, _message(request, content, _stop_reason(calls)))

    def stream(self, request: Request, text: Iterable[str], calls: list[Call]) -> Iterator[str]:
        yield event("message_start", message=_message(request, [], None))
        for index, call in enumerate(calls):
            arguments = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
            yield from _block(index, _tool_use(call.tool, {}), [arguments])
        if not calls:
            pieces = ({"type": "text_delta", "text": piece} for piece in text)
            yield from _block(0, {"type": "text", "text": ""}, pieces)
        yield event("message_delta", delta={"stop_reason": _stop_reason(calls)}, usage=USAGE)
        yield event("message_stop")


def _entries(message: Json) -> Iterator[Entry]:
    role, content = ROLES.get(message["role"], "system"), message["content"]
    if isinstance(content, str):
        yield Entry(role, content)
        return
    for block in content:
        match block["type"]:
            case "text":
                yield Entry(role, block["text"])
            case "tool_use":
                yield Entry("call", json.dumps(block["input"]))
            case "tool_result":
                yield Entry("result", json.dumps(block.get("content")))


def _block(index: int, start: Json, deltas: Iterable[Json]) -> Iterator[str]:
    yield event("content_block_start", index=index, content_block=start)
    for delta in deltas:
        yield event("content_block_delta", index=index, delta=delta)
    yield event("content_block_stop", index=index)


def _message(request: Request, content: list[Json], stop_reason: str | None) -> Json:
    return {
        "type": "message",
        "id": f"msg_{uuid.uuid4().hex}",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": stop_reason,
        "usage": USAGE,
    }


def _tool_use(name: str, arguments: Json) -> Json:
    return {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": arguments}


def _stop_reason(calls: list[Call]) -> str:
    return "tool_use" if calls else "end_turn"
