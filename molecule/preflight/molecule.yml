---
scenario:
  # Preflight changes nothing, so there is nothing to revert.
  test_sequence: [prepare, converge, idempotence, verify applied]
