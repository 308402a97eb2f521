# shellcheck shell=bash disable=SC2034
# What `archive` and `deb` begin with. It goes to the checkout, and sets `out`, `binary`, `version` and `scratch`.
# macOS has bash 3.2, and no GNU options.

absolute() { echo "$(cd "$(dirname "$1")" && pwd)/$(basename "$1")"; }

umask 022
mkdir -p "${1:?usage: $0 DIR [BINARY]}"
out=$(cd "$1" && pwd)
binary=${2:+$(absolute "$2")}
cd "$(dirname "$0")/.." || exit

if [[ -z $binary ]]; then
  cargo build --locked --release --features fleet >&2
  binary=$(absolute "${CARGO_TARGET_DIR:-target}/release/sheepdog")
fi
[[ ! -f $binary.exe ]] || binary+=.exe

version=$("$binary" --version)
version=${version#sheepdog }
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
