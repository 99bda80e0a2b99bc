---
# Over .config/molecule/config.yml, when the test suite has already met a scenario's prerequisites.
scenario:
  test_sequence: [converge, idempotence, verify applied, side_effect, verify reverted]
