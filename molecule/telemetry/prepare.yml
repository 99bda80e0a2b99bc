---
- name: Take the nodes
  ansible.builtin.import_playbook: ../../playbooks/lease.yml
