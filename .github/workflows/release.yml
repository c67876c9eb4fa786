# Builds and tries a wheel and a program for each platform, and keeps them as artifacts. It publishes nothing.
name: Release files

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    name: ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x86_64, runner: ubuntu-22.04 }
          - { platform: linux-aarch64, runner: ubuntu-22.04-arm }
          - { platform: macos-x86_64, runner: macos-15-intel }
          - { platform: macos-aarch64, runner: macos-latest }
          - { platform: windows-x86_64, runner: windows-latest }
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Build the program
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 install --locked --path . --root program
          program/bin/colloq -c "CALL import_sample('calls'); SELECT avg(length) FROM speaker_features"
          mkdir dist
          # An artifact loses its file modes, and an archive keeps them.
          tar -czf dist/colloq-${{ matrix.platform }}.tar.gz LICENSE -C program/bin .

      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: "1.95"
          manylinux: "2_28"
          args: --release --out dist

      - name: Test the wheel
        run: |
          python -m pip install dist/*.whl pandas polars pytest
          colloq --version
          python -m pytest python/tests/test_frames.py python/tests/test_bots.py

      - uses: actions/upload-artifact@v6
        with:
          name: colloq-${{ matrix.platform }}
          path: dist
