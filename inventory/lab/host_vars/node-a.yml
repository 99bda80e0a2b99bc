---
sublet_gpus: [0, 1]
# The owner's environment matches the lab trial, and belongs to this user.
sublet_environment: /opt/vllm
sublet_user: vllm
sublet_residents:
  - name: stt
    check: {http: "http://127.0.0.1:8101/health"}
  - name: tts-1
    check: {http: "http://127.0.0.1:8111/health"}
  - name: tts-2
    check: {tcp: 8112}
  - name: tts-3
    check: {command: "curl --fail --silent http://127.0.0.1:8113/health"}
  - name: image
    check: {http: "http://127.0.0.1:8120/health"}
  - name: image-ui
    needs: [image]
    check: {http: "http://127.0.0.1:8121/"}
  - name: consumer
    needs: [stt]
    check: {http: "http://127.0.0.1:8130/health"}
