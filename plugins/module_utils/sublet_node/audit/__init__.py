"""Whether the node is as it was found, and whose each difference is."""
