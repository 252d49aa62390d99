name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  package:
    name: Packages for ${{ matrix.major }} on ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    container: rust:1.95-bookworm
    timeout-minutes: 60
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        major: [15, 16, 17, 18]
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup component add rustfmt
      - run: make package MAJORS=${{ matrix.major }}
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ matrix.major }}-${{ runner.arch }}
          path: dist/
