---
- name: Install the runtime
  ansible.builtin.import_playbook: ../../playbooks/runtime.yml

- name: Take the nodes
  ansible.builtin.import_playbook: ../../playbooks/lease.yml

- name: Grow /dev/shm
  ansible.builtin.import_playbook: ../../playbooks/shm.yml
