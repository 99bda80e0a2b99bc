---
- name: prove | Prove the fabric
  ansible.builtin.import_tasks: drive.yml
  vars:
    __fabric_doing: Read the workers' settings back, run a collective, and time the links
    __fabric_tests: "{{ [] if ansible_check_mode else sublet_trial.proofs.fabric.tests }}"
    __fabric_script: prove.py
    __fabric_request: "{{ sublet_trial.proofs.fabric }}"
    __fabric_terms: {deadline: "{{ fabric_timeout | int }}", tests: "{{ __fabric_tests }}"}
    __fabric_id: "{{ 'fabric-collective' if 'collective' in __fabric_tests else 'fabric-mismatch' }}"
  when: sublet_trial.proofs.fabric is not none

- name: prove | Rehearse on the GPUs, if they have room beside the residents
  ansible.builtin.include_tasks: rehearse.yml
  when: sublet_trial.proofs.rehearsal is not none and not ansible_check_mode
