"""Prints what a transcript of 200 MB costs the daemon, `ls` and `conversation`.

usage: LAB_PATH=$PWD/target/release lab/run python3 "$PWD/lab/long_transcript.py"
"""

import json
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

REQUESTS = 20_000
RESULT_BYTES = 9_600


def timed(*words: str) -> tuple[str, float]:
    began = time.monotonic()
    printed = subprocess.run(["sheepdog", *words], capture_output=True, text=True, check=True).stdout
    return printed, (time.monotonic() - began) * 1000


def status_of(pid: int, key: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key))


def lengthen(transcript: Path) -> None:
    now = datetime.now(UTC).isoformat()
    with transcript.open("a") as file:
        for number in range(REQUESTS):
            call = {
                "type": "tool_use",
                "id": f"call-{number}",
                "name": "Bash",
                "input": {"command": f"cat {number}"},
            }
            answer = {
                "id": str(number),
                "model": "claude-opus-5",
                "content": [call],
                "usage": {"output_tokens": 1},
            }
            result = {"type": "tool_result", "tool_use_id": call["id"], "content": "x" * RESULT_BYTES}
            for kind, message in (("assistant", answer), ("user", {"content": [result]})):
                file.write(json.dumps({"type": kind, "timestamp": now, "message": message}) + "\n")


def main() -> None:
    timed("start", "api", "--prompt", "go", "--", "claude")
    timed("wait", "api", "--until", "finished")
    daemon = json.loads(timed("daemon", "status", "--json")[0])["pid"]
    usual = max(timed("ls")[1] for _ in range(50))
    transcript = next(Path.home().glob(".claude/projects/*/*.jsonl"))
    lengthen(transcript)
    before = status_of(daemon, "VmHWM")

    timed("send", "api", "go on")
    began, waits, counted = time.monotonic(), [], 0
    while counted < REQUESTS:
        printed, took = timed("ls", "--json")
        counted = json.loads(printed)[0]["usage"]["output_tokens"]
        waits.append(took)
    print(f"{transcript.stat().st_size / 1e6:.0f} MB counted in {time.monotonic() - began:.1f} s")
    print(f"the daemon's peak memory: {before} KiB before, {status_of(daemon, 'VmHWM')} KiB after")
    print(f"the slowest `ls`: {usual:.0f} ms before, {max(waits):.0f} ms meanwhile")
    print(f"`conversation --last 40`: {timed('conversation', 'api', '--last', '40')[1]:.0f} ms")
    timed("stop", "api")


if __name__ == "__main__":
    main()
