---
- name: Start with no loan
  ansible.builtin.import_playbook: ../../playbooks/teardown.yml
