---
# The reference fleet. Copy this folder, then put in your own addresses, interfaces and units.
all:
  vars:
    ansible_user: ops
head:
  hosts:
    node-a: {ansible_host: node-a.example.com}
workers:
  hosts:
    node-b: {ansible_host: node-b.example.com}
    node-c: {ansible_host: node-c.example.com}
