# Builds the packages on each system, and installs and tries them there. It publishes nothing.
name: Packages

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: packages-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"
  CARGO_INCREMENTAL: "0"
  PYTHON: python

jobs:
  native:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          # The oldest that the wheel is for.
          python-version: "3.10"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Build the wheel, the source distribution and the command
        run: scripts/package
      - name: Follow the README with the wheel, without Rust
        run: python scripts/check_install.py wheel dist/*.whl
      - name: Follow the README with the command alone
        run: python scripts/check_install.py archive dist/sinnet-*-"$(rustc --print host-tuple)".*
      - name: Test the kernels, saving and training
        run: cargo test --locked --package sinnet-ops --package sinnet-base --package sinnet-train
      - uses: actions/upload-artifact@v4
        with:
          name: sinnet-${{ matrix.system }}
          path: dist/
          if-no-files-found: error

  npm:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: "20"
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: scripts/build-npm
      - name: Install the pipeline that the tests load
        run: |
          python -m pip install "$(grep '^zstandard==' scripts/requirements.txt)"
          python scripts/install_spacy_model.py en_core_web_sm
      - name: Test the package and the page
        working-directory: js
        run: CHROMIUM="$(command -v google-chrome)" npm test
      - run: npm pack ./js
      - uses: actions/upload-artifact@v4
        with:
          name: sinnet-npm
          path: sinnet-*.tgz
          if-no-files-found: error
