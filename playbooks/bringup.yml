---
# The order of runbooks/bringup.md. After a failure here, run teardown.yml: only invoke rolls back.
- name: Step 1
  ansible.builtin.import_playbook: preflight.yml

- name: Step 2
  ansible.builtin.import_playbook: runtime.yml

- name: Step 3
  ansible.builtin.import_playbook: stage.yml

- name: Step 4
  ansible.builtin.import_playbook: lease.yml

- name: Step 5
  ansible.builtin.import_playbook: shm.yml

- name: Step 6
  ansible.builtin.import_playbook: ray.yml

- name: Step 7
  ansible.builtin.import_playbook: fabric.yml

- name: Step 8
  ansible.builtin.import_playbook: patch.yml

- name: Step 9
  ansible.builtin.import_playbook: quiet.yml

- name: Step 10
  ansible.builtin.import_playbook: smoke.yml

- name: Step 11
  ansible.builtin.import_playbook: serve.yml
