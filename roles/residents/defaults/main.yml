---
residents_gpu_timeout: 60
residents_read_ahead: 600
