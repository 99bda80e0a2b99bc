---
# One Max-Q card of the same size.
sublet_gpus: [0]
sublet_fabric_interface: enp33s0np0
sublet_residents:
  - name: model-server
    unit: vllm.service
    check: {completion: "http://127.0.0.1:8000"}
    timeout: 900
sublet_hardware: {gpu_memory: 97887MiB, ram: 256GiB, pcie_generation: 5, link: 200Gbit}
