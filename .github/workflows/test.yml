---
name: test

"on":
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  SUBLET_REQUIRE_LAB: "1"

jobs:
  test:
    if: github.event_name == 'push' || github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # The tests run the last release from the history.
      - name: Make room for the lab
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Run the usual checks, with this commit's slice of the crash matrix
        run: scripts/test

  full:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-24.04
    timeout-minutes: 90  # A part takes under an hour, once the lab is built.
    strategy:
      fail-fast: false
      matrix:
        part: [unit, crashes-fleet, crashes-node, fleets, launch, loan, trial, project, serving, owner, rest]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - name: Make room for the lab
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Run one part of every check
        run: scripts/test --full ${{ matrix.part }}
