---
- name: Run the steps up to Ray
  ansible.builtin.import_playbook: ../fabric/prepare.yml

- name: Stage the weights
  ansible.builtin.import_playbook: ../../playbooks/stage.yml

- name: Pin the fabric
  ansible.builtin.import_playbook: ../../playbooks/fabric.yml

- name: Patch vLLM
  ansible.builtin.import_playbook: ../../playbooks/patch.yml

- name: Stop the residents
  ansible.builtin.import_playbook: ../../playbooks/quiet.yml
