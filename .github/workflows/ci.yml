name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  everything:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # `make compatibility` reads an earlier commit's specs
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run

  portability:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-24.04, python: "3.12", cc: clang, target: test test-sweeps}
          - {os: ubuntu-24.04, python: "3.11", cc: gcc, target: test-oldest-extras}
          - {os: ubuntu-24.04, python: "3.13", cc: gcc, target: test test-sweeps}
          - {os: ubuntu-24.04-arm, python: "3.12", cc: gcc, target: test test-sweeps}
          - {os: macos-14, python: "3.13", cc: clang, target: test test-sweeps}
    runs-on: ${{ matrix.os }}
    env:
      CC: ${{ matrix.cc }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make ${{ matrix.target }}

  wheels:
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-14]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: pypa/cibuildwheel@v3.1.4
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: wheelhouse/*.whl
