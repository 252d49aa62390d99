name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  make:
    name: make ${{ matrix.target }} on ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    container: rust:1.95-bookworm
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04]
        target:
          - lint
          - test
          - test-all MAJORS="16 17"
          - test-all MAJORS=18
          - test-all MAJORS=15 LLVM=22
          - test-aarch64
          - test-releases
          - package
        include:
          - runner: ubuntu-24.04-arm
            target: package
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup component add clippy rustfmt
      - run: make ${{ matrix.target }}
      - if: matrix.target == 'package'
        uses: actions/upload-artifact@v4
        with:
          name: packages-${{ runner.arch }}
          path: dist/
