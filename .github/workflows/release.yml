name: Release

# A tag such as v0.2.0 makes a draft release. A run by hand only builds and tries the files.
on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: rustup target add aarch64-unknown-linux-gnu
      - run: .ci/package dist
      - name: Check that the tag names this version, and that its guards are recorded
        if: github.ref_type == 'tag'
        run: ls "dist/soft-urma-${GITHUB_REF_NAME#v}-x86_64-linux.tar.gz" "released/${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  try:
    needs: package
    strategy:
      matrix:
        runner: [ubuntu-latest, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - id: files
        name: Install and try each file for this architecture
        run: |
          for file in dist/*"$(uname -m)"*; do .ci/check-install "$file"; done
          echo "tarball=$(ls dist/*"$(uname -m)"*.tar.gz)" >>"$GITHUB_OUTPUT"
      - uses: ./
        with:
          tarball: ${{ steps.files.outputs.tarball }}
      - run: pkg-config --exists urma && urma devices

  draft:
    needs: try
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
