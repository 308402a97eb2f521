"""Prints how long each fault waits for its remedy or its alert, at default settings. It takes about a quarter of an hour.

usage: LAB_PATH=$PWD/target/release lab/run python3 "$PWD/lab/timings.py" [CLI...]
"""

import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

PATIENCE_SECONDS = 720

# Each CLI as it runs any command, and as it asks first.
COMMANDS = {
    "claude": ("claude --permission-mode manual --allowedTools Bash", "claude --permission-mode manual"),
    "codex": ("codex -s danger-full-access -a never", "codex -s read-only -a on-request"),
    "gemini": ("gemini --yolo", "gemini"),
    "opencode": ("opencode", "opencode --agent cautious"),
    "qwen": ("qwen --yolo", "qwen --approval-mode default"),
    "copilot": ("copilot --allow-all", "copilot"),
    "pi": ("pi", "pi"),
    "kimi": ("kimi --auto", "kimi"),
}


@dataclass(frozen=True)
class Fault:
    title: str
    directive: str
    # The types of event that end the wait. With none, the next request does, whoever has brought that about.
    until: str
    sent: signal.Signals | None = None


FAULTS = [
    Fault("A hung request, to the next request", "1*hang", ""),
    Fault("Its retries hang too, to the remedy or the alert", "hang", "remedy alert"),
    Fault("The same, to the remedy", "hang", "remedy"),
    Fault("`kill -9`, to the restart", "slow 600", "remedy", signal.SIGKILL),
    Fault("`kill -STOP`, to the remedy", "slow 600", "remedy", signal.SIGSTOP),
    Fault("A permission dialog, to the alert", "1*ask touch approved", "alert"),
    Fault("A tool that asks for a password, to the alert", "1*tool python3 ask.py", "alert"),
    Fault("A call that repeats, to the remedy or the alert", "loop echo again", "remedy alert"),
]


def sheepdog(*words: str) -> str:
    return subprocess.run(["sheepdog", *words], capture_output=True, text=True, check=False).stdout


def eventually(look: Callable[[], float | None]) -> float | None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (found := look()) is None and time.monotonic() < deadline:
        time.sleep(1)
    return found


def json_lines(text: str) -> list[Any]:
    return [json.loads(line) for line in text.splitlines()]


def time_of_request(name: str, place: int) -> float | None:
    log = Path(os.environ["LAB_MODEL_LOGS"], "lab/req.jsonl")
    requests = json_lines(log.read_text()) if log.exists() else []
    times: list[float] = [
        it["t"] for it in requests if it["mode"] != "side" and f"{name} %%" in str(it["conv"])
    ]
    return times[place] if place < len(times) else None


def begin(cli: str, number: int) -> tuple[str, float | None]:
    """Returns the agent's name, and the time of its fault."""
    name, fault = f"{cli}-{number}", FAULTS[number]
    # The name makes each agent's directive one of its own, which the mock counts separately.
    directive = f"{fault.directive} {name}" if fault.sent is None else fault.directive
    command = COMMANDS[cli]["ask " in directive].split()
    sheepdog("start", name, "--prompt", f"{name} %%{directive}%% please", "--", *command)

    began = eventually(lambda: time_of_request(name, 0))
    if fault.sent is not None:
        sheepdog("wait", name, "--until", "thinking", "--timeout", "60")
        os.killpg(json.loads(sheepdog("status", name, "--json"))["pid"], fault.sent)
        began = time.time()
    return name, began


def measure(name: str, began: float | None, fault: Fault) -> str:
    def response() -> float | None:
        events = json_lines(sheepdog("events", "--agent", name, "--json"))
        times = (
            datetime.fromisoformat(it["time"]).timestamp()
            for it in events
            if it["type"] in fault.until.split()
        )
        has_ended = any(it["type"] == "task.ended" for it in events)
        return next(times, math.inf if has_ended else None)

    ended = eventually(response if fault.until else lambda: time_of_request(name, 1))
    sheepdog("stop", name)
    if ended == math.inf:
        return "no wait"
    return "none" if began is None or ended is None else f"{max(ended - began, 0):.1f} s"


def main() -> None:
    clis = sys.argv[1:] or list(COMMANDS)
    shutil.copytree(
        Path(os.environ["LAB_SOURCE"], "../examples/kinds"), Path.home() / ".config/sheepdog/kinds"
    )
    Path("ask.py").write_text("import getpass; getpass.getpass()")
    with ThreadPoolExecutor(len(clis) * len(FAULTS)) as pool:
        rows = []
        for number, fault in enumerate(FAULTS):
            rows.append([pool.submit(measure, *begin(cli, number), fault) for cli in clis])
        print(f"| Fault | {' | '.join(clis)} |\n|---|{'---|' * len(clis)}")
        for fault, row in zip(FAULTS, rows, strict=True):
            print(f"| {fault.title} | {' | '.join(cell.result() for cell in row)} |")


if __name__ == "__main__":
    main()
