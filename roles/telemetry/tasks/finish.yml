---
- name: finish | Stop the sampler
  ansible.builtin.import_tasks: revert.yml

- name: finish | Copy the measurements to the run directory
  sublet_collect:
    loan: "{{ sublet_facts.loan }}"
  when: sublet_facts.loan is not none
