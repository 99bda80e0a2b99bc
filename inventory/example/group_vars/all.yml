---
sublet_default_trial: qwen3.5-397b
# Each GPU node holds the whole checkpoint: 406 GB.
sublet_store: /srv/sublet
sublet_fabric_interface: enp1s0f0np0
