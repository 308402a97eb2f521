# shellcheck shell=bash
# Sourced by the lab's commands.

# shellcheck disable=SC2034
AGENT_CLIS=${AGENT_CLIS:-${XDG_CACHE_HOME:-$HOME/.cache}/sheepdog-agent-clis}
# Which releases of the CLIs to use. Each set has its own folder.
AGENT_VERSIONS=${AGENT_VERSIONS:-pinned}
[[ $AGENT_VERSIONS == pinned ]] || AGENT_CLIS=$AGENT_CLIS-$AGENT_VERSIONS

die() {
  echo "lab/${0##*/}: $*" >&2
  exit 1
}

# need PROGRAM PACKAGE
need() {
  command -v "$1" >/dev/null || die "$1 is not on PATH: install $2"
}
