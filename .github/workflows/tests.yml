name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  PYTEST_ADDOPTS: --announce

jobs:
  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make lint

  oldest:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make test-oldest

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, windows-latest, macos-latest]
        python: ["3.11"]
        include:
          - os: ubuntu-latest
            python: "3.13"
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - name: Install qemu and sshd, and allow user namespaces
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install -y --no-install-recommends qemu-user openssh-server
          sudo mkdir -p /run/sshd
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install XGBoost's OpenMP runtime
        if: runner.os == 'macOS'
        run: brew install libomp
      - run: python -m pip install --editable ".[test]"
      - run: python -m pytest --numprocesses=auto --dist=worksteal -m "not long"
      - run: python -m pytest --numprocesses=auto --dist=worksteal -m long
