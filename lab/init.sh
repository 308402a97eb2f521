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

configure_clis() {
  local variables variable
  variables=$(python3 "$LAB_SOURCE/configure.py" "$LAB_MODEL_URL/t/lab" "$LAB/work")
  while read -r variable; do export "${variable?}"; done <<<"$variables"
}

ip link set lo up
start_model
configure_clis
cd "$LAB/work"

# This shell stays, to reap orphans. When it exits, the kernel kills whatever is left.
"$@"
