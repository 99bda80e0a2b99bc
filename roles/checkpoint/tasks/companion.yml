---
- name: companion | List its files and their hashes
  sublet_checkpoint:
    model: "{{ sublet_trial.companions[__checkpoint_number].model }}"
    holds: "{{ sublet_trial.companions[__checkpoint_number].holds }}"
    known: "{{ sublet_trial.companions[__checkpoint_number].known }}"
    held: "{{ __checkpoint_held_by_node }}"
    sources: {}
    deep: "{{ __checkpoint_deep }}"
  register: __checkpoint_companion
  run_once: true  # noqa: run-once[task]

- name: companion | Give every GPU node a whole copy
  ansible.builtin.import_tasks: copy.yml
  vars:
    __checkpoint_work: "{{ __checkpoint_companion.work }}"
  when: inventory_hostname in __checkpoint_work.places
