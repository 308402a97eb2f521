"""OpenAI's Responses API, with the tool names of Codex."""

import json
import time
import uuid
from collections.abc import Iterable, Iterator

from .vendor import ROLES, Call, Entry, Failure, Json, Manner, Request, Response, event

USAGE = {
    "input_tokens": 140,
    "input_tokens_details": {"cached_tokens": 40},
    "output_tokens": 10,
    "output_tokens_details": {"reasoning_tokens": 4},
    "total_tokens": 150,
}
# Codex tells errors apart by their type and code.
ERRORS = {
    "401": (401, "invalid_request_error", "invalid_api_key", "Incorrect API key provided."),
    "429": (429, "requests", "rate_limit_exceeded", "Too many requests in a minute."),
    "500": (500, "server_error", None, "Internal server error"),
    "529": (503, "server_error", "server_is_overloaded", "No server is free."),
    "ctx": (400, "invalid_request_error", "context_length_exceeded", "The input is too long for the model."),
    "plan": (429, "usage_limit_reached", None, "This account has reached its usage limit."),
    "quota": (429, "insufficient_quota", "insufficient_quota", "This account has no credit."),
    "usage": (429, "usage_limit_reached", None, "This account has reached its usage limit."),
}
# Codex hands a running command back to the model after `yield_time_ms`, which is at most 30 s.
SHELL_ARGUMENTS: dict[Manner, Json] = {
    "tool": {"yield_time_ms": 30_000},
    "bg": {"yield_time_ms": 250},
    "ask": {"sandbox_permissions": "require_escalated", "justification": "mock call"},
}


class OpenAI:
    keep_alive = ": keep-alive\n\n"

    def serves(self, path: str) -> bool:
        return path == "/v1/responses"

    def read(self, path: str, body: Json) -> Request | Response:
        conversation = [entry for item in body["input"] for entry in _entries(item)]
        # Tools are declared beside the input, or as an item of it.
        declared = [tool for holder in [body, *body["input"]] for tool in holder.get("tools") or []]
        tools = frozenset(tool.get("name", tool["type"]) for tool in declared)
        return Request(
            body["model"], conversation, body.get("stream", False), tools, "turn" if tools else "side"
        )

    def error(self, failure: Failure, wait: int) -> Response:
        status, kind, code, message = ERRORS[failure]
        error: Json = {"type": kind, "code": code, "message": message}
        match failure:
            case "ctx":
                return Response(200, event("response.failed", response={"id": _id("resp"), "error": error}))
            case "429":
                return Response(status, {"error": error}, {"retry-after": str(wait)})
            case "plan" | "usage":
                error |= {"plan_type": "plus", "resets_at": int(time.time()) + wait}
        return Response(status, {"error": error})

    def shell(self, request: Request, command: str, manner: Manner) -> Call:
        return Call("exec_command", {"cmd": command} | SHELL_ARGUMENTS[manner])

    def subagent(self, request: Request, name: str, prompt: str, *, background: bool) -> Call:
        return Call("multi_agent_v1.spawn_agent", {"message": prompt})

    def answer(self, request: Request, text: str, calls: list[Call]) -> Response:
        output = [_function_call(call) for call in calls] or [_message(_id("msg"), text)]
        return Response(200, {"id": _id("resp"), "status": "completed", "output": output, "usage": USAGE})

    def stream(self, request: Request, text: Iterable[str], calls: list[Call]) -> Iterator[str]:
        response = {"id": _id("resp")}
        yield event("response.created", response=response)
        for call in calls:
            yield event("response.output_item.done", item=_function_call(call))
        if not calls:
            item, said = _id("msg"), []
            yield event("response.output_item.added", item=_message(item, ""))
            for piece in text:
                said.append(piece)
                yield event("response.output_text.delta", item_id=item, delta=piece)
            yield event("response.output_item.done", item=_message(item, "".join(said)))
        yield event("response.completed", response={**response, "usage": USAGE})


def _entries(item: Json) -> Iterator[Entry]:
    match item:
        case {"role": role, "content": str(text)}:
            yield Entry(ROLES.get(role, "system"), text)
        case {"role": role, "content": list(parts)}:
            yield from (Entry(ROLES.get(role, "system"), part["text"]) for part in parts if "text" in part)
        case {"type": "function_call", "arguments": arguments}:
            yield Entry("call", arguments)
        case {"type": "function_call_output", "output": output}:
            yield Entry("result", json.dumps(output))


def _id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


def _message(item: str, text: str) -> Json:
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "id": item, "role": "assistant", "content": content}


def _function_call(call: Call) -> Json:
    namespace, _, name = call.tool.rpartition(".")
    arguments = json.dumps(call.arguments)
    item = {"type": "function_call", "call_id": _id("call"), "name": name, "arguments": arguments}
    return item | {"namespace": namespace} if namespace else item
