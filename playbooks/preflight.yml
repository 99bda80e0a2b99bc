---
# Not any_errors_fatal: every node reports. The next step refuses to run with a node missing.
- name: Step 1, preflight
  hosts: all
  become: true
  roles: [preflight]
