---
name: test

"on":
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # The tests run the last release from the history.
      - name: Make room for the lab
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Run every check
        run: scripts/test
        env:
          SUBLET_REQUIRE_LAB: "1"
