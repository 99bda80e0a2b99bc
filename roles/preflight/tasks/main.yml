---
- name: Load the host and the trial
  ansible.builtin.import_role:
    name: sublet
  vars:
    __sublet_strict: false
    __sublet_borrowing: "{{ not preparing | default(false) }}"

- name: Refuse to run beside another bringup
  sublet_claim:
    bringup: "{{ bringup }}"
  when: bringup is defined and sublet_host.is_head

- name: Check the node
  sublet_preflight:
    host: "{{ sublet_host | combine({'notify': none}) }}"  # A module's arguments go to the node's journal.
    ports: "{{ sublet_trial.ports }}"
    object_store: "{{ sublet_trial.settings.object_store }}"
    waive: "{{ sublet_trial.waive }}"
    known: "{{ sublet_trial.problems }}"
  register: __preflight_checked

- name: Say what is worth knowing
  ansible.builtin.debug:
    msg: "{{ __preflight_checked.notes }}"
  when: __preflight_checked.notes | length > 0
