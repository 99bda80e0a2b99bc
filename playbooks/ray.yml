---
- name: Step 6, ray
  hosts: all
  become: true
  any_errors_fatal: true
  roles: [ray_cluster]
