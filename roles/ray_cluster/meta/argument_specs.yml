---
argument_specs:
  main:
    short_description: A Ray cluster of our own, on the fabric
    options:
      ray_cluster_timeout:
        description: Seconds for the head to listen, and then for every node to join.
        type: int
        default: 120
      ray_cluster_max_cpus:
        description: The most CPUs that a node advertises. Ray starts an idle worker for each; vLLM needs none.
        type: int
        default: 8
