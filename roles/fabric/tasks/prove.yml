---
- name: prove | Read the workers' settings back, try the placement, run a collective, and time the links
  sublet_prove:
    script: prove.py
    request: "{{ sublet_trial.proofs.fabric | combine({'deadline': fabric_timeout | int, 'tests': __fabric_tests}) }}"
    id: "{{ 'fabric-collective' if 'collective' in __fabric_tests else 'fabric-mismatch' }}"
  vars:
    __fabric_tests: "{{ [] if ansible_check_mode else sublet_trial.proofs.fabric.tests }}"

- name: prove | Rehearse on the GPUs, if they have room beside the residents
  ansible.builtin.import_tasks: rehearse.yml
  when: sublet_trial.proofs.rehearsal is not none and not ansible_check_mode
