"""Moving weights between places. Teardown uses this, so it imports nothing beyond ansible-core."""
