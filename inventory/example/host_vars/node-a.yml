---
# Two 96 GB workstation GPUs. The note names the kinds of resident; units and ports are examples.
sublet_gpus: [0, 1]
sublet_residents:
  - name: stt
    check: {http: "http://127.0.0.1:8101/health"}
  - name: tts-1
    check: {http: "http://127.0.0.1:8111/health"}
  - name: tts-2
    check: {http: "http://127.0.0.1:8112/health"}
  - name: tts-3
    check: {http: "http://127.0.0.1:8113/health"}
  - name: image
    check: {tcp: 8120}
  - name: image-ui
    needs: [image]
    check: {http: "http://127.0.0.1:8121/"}
  - name: consumer
    needs: [stt]
# So that trial.plan needs no node. Remove it and the node is measured. The RAM and PCIe are our guesses.
sublet_hardware: {gpu_memory: 97887MiB, ram: 512GiB, pcie_generation: 5, link: 200Gbit}
