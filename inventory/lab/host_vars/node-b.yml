---
sublet_gpus: [0]
sublet_fabric_interface: ens7f0
sublet_store: /data/trials
# Another Python patch release, so a new environment is built beside it.
sublet_environment: /opt/vllm
sublet_residents:
  - name: model-server
    check: {completion: "http://127.0.0.1:8000"}
