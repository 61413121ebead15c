name: Release checks

on:
  push:
    tags: ['v*']
  schedule:
    - cron: '17 3 * * 1'
  workflow_dispatch:

permissions:
  contents: read

jobs:
  parts:
    runs-on: ubuntu-24.04
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v4
      - id: list
        run: echo "names=$(bash .ci/release --list | jq --raw-input --null-input --compact-output '[inputs]')" >>"$GITHUB_OUTPUT"

  release:
    needs: parts
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        part: ${{ fromJSON(needs.parts.outputs.names) }}
        node: ['20.19', '22', '24', '26']
        exclude:
          # The package `zookeeper` does not compile for Node 26.
          - part: native
            node: '26'
    steps:
      - uses: actions/checkout@v4
        with:
          # Tests build the last release from its commit.
          fetch-depth: 0
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
      - run: bash .ci/release "$PART"
        env:
          PART: ${{ matrix.part }}
