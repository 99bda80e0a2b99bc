---
- name: host | Read the host's variables
  sublet_host:
  register: sublet_host
