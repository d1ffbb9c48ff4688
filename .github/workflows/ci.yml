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
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - name: Allow user namespaces, for the tests on veth pairs
        run: sudo sysctl -e -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
