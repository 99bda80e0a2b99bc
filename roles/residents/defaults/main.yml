---
residents_gpu_timeout: 60
