---
# The store outlives a loan and is not in the ledger, so teardown does not call this.
- name: revert | Load the host and the trial
  ansible.builtin.import_role:
    name: sublet
  vars:
    __sublet_borrowing: false

- name: revert | Check that Ray and the server are not using the environment
  sublet_refuse:
    findings:
      - {id: loan-held, message: Our Ray or server is running, fix: Run invoke trial.teardown first.}
  when: "'active' in [sublet_facts.ray, sublet_facts.server]"

- name: revert | Remove the environment if we built it, but for what others have put there
  sublet_purge:
    store: "{{ sublet_host.store }}"
    only: ["{{ sublet_trial.runtime.path }}"]
    during_loan: true
  register: __python_runtime_purged
  when: sublet_trial.runtime is not none and not sublet_trial.runtime.adopted

- name: revert | Check that nobody else is using the environment
  sublet_refuse:
    findings: "{{ __python_runtime_purged.findings }}"
  when: __python_runtime_purged.findings | default([]) | length > 0

- name: revert | Remove the record
  ansible.builtin.file:
    path: "{{ __python_runtime_record }}"
    state: absent
  when: sublet_trial.runtime is not none
