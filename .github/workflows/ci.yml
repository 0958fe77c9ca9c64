name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  # Set this repository variable to PyTorch's CPU index, which saves downloading CUDA.
  PIP_EXTRA_INDEX_URL: ${{ vars.TORCH_CPU_INDEX }}

jobs:
  check:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm  # Debian as root, so that .ci/run can install WordNet and Chromium
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  lowest-versions:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: make test-lowest
