---
- name: spread | List the checkpoint's files and their hashes
  sublet_checkpoint:
    model: "{{ sublet_trial.settings.model }}"
    known: "{{ sublet_trial.known_checkpoint }}"
    held: "{{ __checkpoint_held_by_node }}"
    sources: "{{ __checkpoint_source_by_node }}"
    deep: "{{ __checkpoint_deep }}"
  register: __checkpoint_listed
  run_once: true  # noqa: run-once[task]

- name: spread | Copy them
  ansible.builtin.import_tasks: copy.yml
  vars:
    __checkpoint_work: "{{ __checkpoint_listed.work }}"
  when: inventory_hostname in __checkpoint_work.places
