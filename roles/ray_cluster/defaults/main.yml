---
ray_cluster_timeout: 120
ray_cluster_max_cpus: 8
