---
- name: Meet Ray's needs
  ansible.builtin.import_playbook: ../ray_cluster/prepare.yml

- name: Start Ray
  ansible.builtin.import_playbook: ../../playbooks/ray.yml
