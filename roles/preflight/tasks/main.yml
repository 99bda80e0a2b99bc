---
- name: Check the inventory before any node is touched
  ansible.builtin.import_role: {name: sublet, tasks_from: host.yml}
  any_errors_fatal: true

- name: Load the host and the trial
  ansible.builtin.import_role:
    name: sublet
  vars:
    __sublet_strict: false
    __sublet_borrowing: "{{ not preparing | default(false) }}"

- name: Check that no other bringup is under way
  sublet_claim:
    bringup: "{{ bringup }}"
  when: bringup is defined and sublet_host.is_head

- name: Check the node
  sublet_preflight:
    host: "{{ sublet_host | combine({'notify': none}) }}"  # A module's arguments go to the node's journal.
    wanted: "{{ sublet_trial.preflight }}"
  register: __preflight_checked

- name: Read the checkpoint's headers
  sublet_headers:
    trial: "{{ sublet_trial.file }}"
    optional: true
  register: __preflight_read

- name: Compare the nodes, see that the trial fits, and report all at once
  sublet_verdict: {checks: __preflight_checked, headers: __preflight_read}
