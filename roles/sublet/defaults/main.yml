---
sublet_gpus: []
sublet_fabric_interface:
sublet_allow: []
sublet_infiniband: false
sublet_residents: []
sublet_fuse: 10m
sublet_grace: 5m
sublet_settle: 15s
sublet_boot_wait: 1m
sublet_notify:
sublet_user: sublet
sublet_store: /var/lib/sublet/store
sublet_archive:
sublet_reserve: 1GiB
sublet_rate_limit:
sublet_downloads: true
sublet_environment:
sublet_container_engine:
sublet_env: {}
sublet_cuda_home: /usr/local/cuda
sublet_ray_port: 26379
sublet_hardware: {}
sublet_waive: []
sublet_default_trial:
