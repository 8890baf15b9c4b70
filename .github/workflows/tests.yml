name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  PIP_NO_CACHE_DIR: "1" # Linux's torch would otherwise fill the disk twice

jobs:
  # What a user does. Tests that need Orthanc, Chromium or the public data skip themselves.
  systems:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.10" }
          - { os: windows-latest, python: "3.12" }
          - { os: macos-latest, python: "3.12" }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Install and measure the samples
        run: python run.py samples
      - name: Run the tests
        run: python run.py test

  # The linters, the manual, the wheel, and the tests with a real archive and a real browser.
  everything:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - name: Let git read a checkout that another account made
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
