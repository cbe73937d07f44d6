name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # tools/dev takes Bazel and the linters from conda-forge through it.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # As root, since some tests act as other users.
      - run: sudo env "PATH=$PATH" .ci/run
