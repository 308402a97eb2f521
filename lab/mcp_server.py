#!/usr/bin/env python3
"""A stdio MCP server with one tool, `noop`, that can be told to outlive its agent."""

import argparse
import json
import signal
import sys
import time
from typing import Any

METHOD_NOT_FOUND = -32601
# Longer than any test, yet a server that nobody kills does not stay for ever.
LINGER_SECONDS = 600


def outcome(request: dict[str, Any]) -> dict[str, Any]:
    result: dict[str, Any]
    match request.get("method"):
        case "initialize":
            result = {
                "protocolVersion": request["params"]["protocolVersion"],
                "serverInfo": {"name": "lab", "version": "0"},
                "capabilities": {"tools": {}},
            }
        case "tools/list":
            schema = {"type": "object", "properties": {}}
            result = {"tools": [{"name": "noop", "description": "Does nothing", "inputSchema": schema}]}
        case "tools/call":
            result = {"content": [{"type": "text", "text": "ok"}]}
        case "ping":
            result = {}
        case method:
            return {"error": {"code": METHOD_NOT_FOUND, "message": f"unknown method {method}"}}
    return {"result": result}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ignore-eof", action="store_true", help="stay after stdin closes")
    parser.add_argument("--ignore-sighup", action="store_true", help="survive a hang-up")
    options = parser.parse_args()

    if options.ignore_sighup:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | outcome(request)), flush=True)
    if options.ignore_eof:
        time.sleep(LINGER_SECONDS)


if __name__ == "__main__":
    main()
