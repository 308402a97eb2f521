"""Serves the mock model on loopback, and prints its address once it is listening."""

import argparse
from pathlib import Path

from .anthropic import Anthropic
from .gemini import Gemini
from .openai import OpenAI
from .server import Server

parser = argparse.ArgumentParser(prog="mock_model", description=__doc__)
parser.add_argument("logs", type=Path, help="the folder for TAG/req.jsonl")
parser.add_argument("--port", type=int, default=8099, help="0 takes any free port")
options = parser.parse_args()

with Server(options.port, options.logs, vendors=[Anthropic(), OpenAI(), Gemini()]) as server:
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
