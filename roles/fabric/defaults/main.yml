---
fabric_timeout: 60
fabric_rehearsal_timeout: 180
fabric_rehearsal_room: 4096
fabric_rehearsal_device: cuda
fabric_proof_age: 86400
