name: newest CLIs

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"
  CARGO_INCREMENTAL: "0"

jobs:
  lab:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: sudo apt-get install --yes tmux iproute2
      - name: Allow the namespaces and tracing that the tests use
        run: sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0 kernel.yama.ptrace_scope=0
      - run: lab/test --versions newest
      - run: lab/test --versions newest --customised recovery stalls healthy tasks
