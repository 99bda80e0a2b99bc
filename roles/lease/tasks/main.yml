---
- name: Load the host and the trial
  ansible.builtin.import_role:
    name: sublet

# Apart, because checks can be slow: an interrupted task must not open a ledger after the rollback.
- name: Note the residents' health
  sublet_health:
    declared: "{{ sublet_host.residents }}"
  register: __lease_health
  when: sublet_facts.loan is none

- name: Take the node and open its ledger
  sublet_loan:
    loan: "{{ __lease_loan }}"
    seconds: "{{ sublet_trial.lease_seconds }}"
    health: "{{ __lease_health.residents | default([]) }}"

- name: Arm the timer
  ansible.builtin.import_tasks: timer.yml

- name: Make the serving user and the loan's folders
  ansible.builtin.import_tasks: move_in.yml
