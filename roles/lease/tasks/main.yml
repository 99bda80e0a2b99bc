---
- name: Load the host and the trial
  ansible.builtin.import_role:
    name: sublet

- name: Take the node and open its ledger
  sublet_loan:
    loan: "{{ __lease_loan }}"
    seconds: "{{ sublet_trial.lease_seconds }}"
    declared: "{{ sublet_host.residents }}"

- name: Arm the timer
  ansible.builtin.import_tasks: timer.yml

- name: Make the serving user and the loan's folders
  ansible.builtin.import_tasks: move_in.yml
