---
head:
  hosts:
    node-a:
workers:
  hosts:
    node-b:
    node-c:
