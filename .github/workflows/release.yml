name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    uses: ./.github/workflows/test.yml

  build:
    strategy:
      matrix:
        include:
          # Debian 12's C library is older than the runner's, so the program runs on more systems.
          - { runner: ubuntu-24.04, container: "rust:1.95-bookworm" }
          - { runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm" }
          - { runner: macos-15 }
          - { runner: macos-15-intel }
          # So that it needs no Visual C++ runtime.
          - { runner: windows-2025, rustflags: -C target-feature=+crt-static }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    env:
      RUSTFLAGS: ${{ matrix.rustflags }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - run: cargo build --locked --release --features fleet
      - name: Check that the tag is the version
        run: test "$(target/release/sheepdog --version)" = "sheepdog ${GITHUB_REF_NAME#v}"
      - run: target/release/sheepdog demo
      - run: packaging/archive dist target/release/sheepdog
      - name: Make the Debian package
        if: runner.os == 'Linux'
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          packaging/deb dist target/release/sheepdog
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.runner }}
          path: dist
          if-no-files-found: error

  # The only job that may write, and it runs none of the project's code.
  publish:
    needs: [test, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          merge-multiple: true
      - run: sha256sum sheepdog* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes sheepdog* SHA256SUMS
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
