name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  # Linux would otherwise get a CUDA build of torch, which takes several gigabytes.
  TORCH_INDEX: https://download.pytorch.org/whl/cpu

jobs:
  test:
    name: Tests with pinned versions (${{ matrix.os }})
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - name: Install
        run: |
          python -m pip install --no-deps --index-url "$TORCH_INDEX" "$(grep '^torch==' requirements.txt)"
          python -m pip install --requirement requirements.txt
          python -m pip install --no-deps --editable .
          python -m playwright install chromium
      - name: Check types, style, imports and the manual
        run: |
          mypy
          ruff check .
          ruff format --check .
          lint-imports
          mkdocs build
      - name: Test
        run: pytest --numprocesses auto --dist loadfile
        env:
          OMP_NUM_THREADS: "1"
          PYTHONUTF8: "1" # For the tests' own files. The other job runs adwhy with the system's encoding.

  install:
    name: Plain install with the newest versions (${{ matrix.os }})
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install
        run: |
          python -m pip install --no-deps --index-url "$TORCH_INDEX" torch
          python -m pip install .
      - name: Run the demo in Japanese, with redirected output
        working-directory: ${{ runner.temp }}
        run: |
          adwhy demo --language ja > demo.log 2>&1 || { cat demo.log; exit 1; }
          if grep -E 'Traceback|nanobind|Warning' demo.log; then exit 1; fi
