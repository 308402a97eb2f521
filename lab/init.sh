# shellcheck shell=bash
# Process 1 of the lab: starts the mock model, points the CLIs at it, and runs the command.
set -euo pipefail
# shellcheck source=lab/common.sh
source "$LAB_SOURCE/common.sh"

start_model() {
  export LAB_MODEL_LOGS=$LAB/model LAB_MODEL_URL
  # The mock prints its address once it is listening.
  read -r LAB_MODEL_URL < <(
    PYTHONPATH=$LAB_SOURCE exec python3 -B -m mock_model "$LAB_MODEL_LOGS" </dev/null 2>"$LAB/model.stderr"
  ) || die "the mock model did not start: $(<"$LAB/model.stderr")"
}

configure_claude() {
  export ANTHROPIC_BASE_URL=$LAB_MODEL_URL/t/claude
  export ANTHROPIC_API_KEY=not-a-real-key-for-the-sheepdog-lab
  export CLAUDE_CODE_TMPDIR=$TMPDIR
  export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1
  export DISABLE_AUTOUPDATER=1 DISABLE_ERROR_REPORTING=1 DISABLE_TELEMETRY=1
  # Answers the three first-launch dialogs. Claude knows a key by its last 20 characters, and
  # trusts every folder below a trusted one.
  python3 - >"$HOME/.claude.json" <<'PYTHON'
import json, os
print(json.dumps({
    "hasCompletedOnboarding": True,
    "customApiKeyResponses": {"approved": [os.environ["ANTHROPIC_API_KEY"][-20:]], "rejected": []},
    "projects": {os.environ["LAB"] + folder: {"hasTrustDialogAccepted": True} for folder in ("/work", "/tmp")},
}))
PYTHON
}

ip link set lo up
start_model
configure_claude
cd "$LAB/work"

# This shell stays, to reap orphans. When it exits, the kernel kills whatever is left.
"$@"
