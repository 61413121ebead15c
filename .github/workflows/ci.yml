name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        # These checks include the native driver, which does not compile for Node 26.
        node: ['20.19', '24']
    steps:
      - uses: actions/checkout@v4
        with:
          # Tests build the last release from its commit.
          fetch-depth: 0
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
      - run: bash .ci/run
