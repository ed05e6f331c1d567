name: CI

on:
  push:
    branches: [main]
  pull_request:
  # New advisories appear without any change here.
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      CARGO_TERM_COLOR: always
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # The step `released` reads each release's manual from the history.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - uses: Swatinem/rust-cache@v2
      - run: bash .ci/run

  # The README's commands on the real systems, with only Rust installed.
  platforms:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: Swatinem/rust-cache@v2
      - run: cargo test --locked --workspace --no-fail-fast
      - name: The command links with CUDA, and starts without a driver
        run: cargo run --locked --release --features gpubridge-cli/cuda -- doctor
      - name: A hardened app interprets without the entitlement, and compiles with it
        if: runner.os == 'macOS'
        run: |
          app=target/release/gpubridge
          codesign --force --sign - --options runtime $app
          $app run 'x * x' x=2,3 --device cpu 2>&1 | tee log
          grep 'denies executable memory' log
          /usr/libexec/PlistBuddy -c 'Add :com.apple.security.cs.allow-jit bool true' jit.plist
          codesign --force --sign - --options runtime --entitlements jit.plist $app
          test "$($app run 'x * x' x=2,3 --device cpu 2>&1)" = '[4 9]'
      - name: The JIT works with musl
        if: runner.os == 'Linux'
        run: |
          rustup target add aarch64-unknown-linux-musl
          cargo test --locked --target aarch64-unknown-linux-musl -p gpubridge-cpu --test conformance neon::operations
