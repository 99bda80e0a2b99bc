---
# Only in a bringup, and on a cluster that nothing has used: trial.fabric is how an operator asks for the tests.
- name: prove | See whether these tests have passed, with nothing changed since
  sublet_proved:
    store: "{{ sublet_host.store }}"
    basis: "{{ __fabric_basis }}"
    state: wanted
    within: "{{ fabric_proof_age | int if __fabric_may_trust else 0 }}"
  register: __fabric_earlier
  when: sublet_host.is_head and sublet_trial.proofs.fabric is not none and not ansible_check_mode

- name: prove | Test the fabric
  ansible.builtin.include_tasks: drive.yml
  vars:
    __fabric_doing: Read the workers' settings back, run a collective, and time the links
    __fabric_tests: "{{ [] if ansible_check_mode else sublet_trial.proofs.fabric.tests }}"
    __fabric_script: prove.py
    __fabric_request: "{{ sublet_trial.proofs.fabric }}"
    __fabric_terms: {deadline: "{{ fabric_timeout | int }}", tests: "{{ __fabric_tests }}"}
    __fabric_id: "{{ 'fabric-collective' if 'collective' in __fabric_tests else 'fabric-mismatch' }}"
  when: sublet_trial.proofs.fabric is not none and not __fabric_passed_at

- name: prove | Keep a pass that came with no warning
  sublet_proved:
    store: "{{ sublet_host.store }}"
    basis: "{{ __fabric_basis }}"
    state: passed
  when: __fabric_found.measured is defined and not __fabric_found.findings | default([]) and not ansible_check_mode

- name: prove | Say that the tests were not repeated
  ansible.builtin.debug:
    msg: The fabric passed its tests at {{ '%H:%M' | strftime(__fabric_passed_at) }} and is unchanged; --deep repeats them.
  when: sublet_host.is_head and __fabric_passed_at is not none

- name: prove | Rehearse on the GPUs, if they have room beside the residents
  ansible.builtin.include_tasks: rehearse.yml
  when: sublet_trial.proofs.rehearsal is not none and not ansible_check_mode
