---
model_server_run: serve
model_server_exit_timeout: 120
model_server_cold_tokens: 128
