---
- name: Load the host and the trial
  ansible.builtin.import_role:
    name: sublet
  vars:
    __sublet_borrowing: false

- name: Look in the archive
  sublet_holdings:
    store: "{{ sublet_host.store }}"
    archive: "{{ sublet_host.archive }}"
  register: __checkpoint_held
  when: sublet_host.archive is not none

- name: Verify a source that is on this node
  sublet_verify:
    what: staging {{ sublet_trial.settings.model.source }}
    kind: source
    settings:
      path: "{{ sublet_trial.source_folder }}"
      include: "{{ sublet_trial.settings.model.include }}"
      exclude: "{{ sublet_trial.settings.model.exclude }}"
      root: "{{ sublet_host.store }}/checkpoints"
      reader: "{{ sublet_host.user }}"
      deep: "{{ __checkpoint_deep }}"
  register: __checkpoint_source
  when: sublet_trial.source_folder is not none

- name: List the checkpoint's files and their hashes
  sublet_checkpoint:
    model: "{{ sublet_trial.settings.model }}"
    known: "{{ sublet_trial.known_checkpoint }}"
    held: "{{ __checkpoint_held_by_node }}"
    sources: "{{ __checkpoint_source_by_node }}"
    deep: "{{ __checkpoint_deep }}"
  register: __checkpoint_listed
  run_once: true  # noqa: run-once[task]

- name: Give every GPU node a whole copy
  ansible.builtin.import_tasks: copy.yml
  vars:
    __checkpoint_work: "{{ __checkpoint_listed.work }}"
  when: inventory_hostname in __checkpoint_work.places

- name: Stage the tokenizers, draft models and LoRAs that the flags name
  ansible.builtin.include_tasks: companion.yml
  loop: "{{ range(sublet_trial.companions | length) | list }}"
  loop_control: {loop_var: __checkpoint_number}
