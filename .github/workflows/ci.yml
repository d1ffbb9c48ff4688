name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - name: Allow user namespaces, for the tests on veth pairs
        run: sudo sysctl -e -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: rustup target add aarch64-unknown-linux-gnu
      - name: Install a cargo-semver-checks that reads this Rust's documentation
        uses: taiki-e/install-action@v2
        with:
          tool: cargo-semver-checks
      - run: .ci/run

  fuzz:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: .ci/check-fuzz

  arm:
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - name: Allow user namespaces, for the tests on veth pairs
        run: sudo sysctl -e -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/install-tools --tests
      - run: cargo test --workspace --locked
      - run: .ci/check-install

  oldest-rust:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - name: Take the Rust that Cargo.toml names
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal
          rustup override set "$version"
      - run: cargo check --workspace --all-features --locked
      - run: cargo test --workspace --locked

  from-source:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Cargo can't install from a shallow clone.
      - run: .ci/check-install --git
      - run: .ci/check-install --packaged
      - uses: ./
      - name: Build and run a program, as the action's users do
        run: |
          .ci/quick-start >hello.c
          cc hello.c -lurma -o hello
          urma run --strict -- ./hello
