---
model_server_run: serve
model_server_exit_timeout: 120
