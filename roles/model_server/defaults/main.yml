---
model_server_run: serve
