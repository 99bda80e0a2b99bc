---
scenario:
  test_sequence: [converge, idempotence, verify applied, side_effect, verify reverted]
