name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    name: ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x86_64, runner: ubuntu-24.04 }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm }
          - { platform: macos-x86_64, runner: macos-15-intel }
          - { platform: macos-arm64, runner: macos-15 }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          check-latest: true
      - uses: actions/setup-python@v6
        with:
          python-version: |
            3.15
            3.11
      - run: make wheel PYTHON=python3.11
      - name: Train and export on the oldest and the newest Python and numpy
        working-directory: ${{ runner.temp }}
        run: |
          smoke() {
            "python$1" -m venv "venv-$1"
            "venv-$1/bin/pip" install --only-binary :all: "$GITHUB_WORKSPACE"/dist/*.whl "$2"
            "venv-$1/bin/python" "$GITHUB_WORKSPACE/tools/wheel/smoke.py"
            "venv-$1/bin/hyperdrone" verify policy.safetensors firmware
          }
          smoke 3.11 numpy==1.26.0
          smoke 3.15 numpy
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist/
          if-no-files-found: error
