---
# The store outlives a loan and is not in the ledger, so teardown does not call this.
- name: revert | Load the host and the trial
  ansible.builtin.import_role:
    name: sublet
  vars:
    __sublet_borrowing: false

- name: revert | Refuse while Ray or the server may be using the environment
  sublet_refuse:
    findings:
      - {id: loan-held, message: Our Ray or server is running, fix: Run invoke trial.teardown first.}
  when: "'active' in [sublet_facts.ray, sublet_facts.server]"

- name: revert | Remove the record, and the environment if we built it
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ [__python_runtime_record] + ([] if sublet_trial.runtime.adopted else [sublet_trial.runtime.path]) }}"
  when: sublet_trial.runtime is not none
