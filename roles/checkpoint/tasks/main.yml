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
  ansible.builtin.import_tasks: source.yml
  vars:
    __checkpoint_may_defer: "{{ not (__checkpoint_deep or sublet_trial.settings.model.shared) }}"

- name: Hash a new source as it is sent
  ansible.builtin.include_tasks: ahead.yml
  when: __checkpoint_source_by_node.values() | selectattr('unhashed', 'defined') | length > 0

- name: Give every GPU node a whole copy
  ansible.builtin.import_tasks: spread.yml

- name: Stage the tokenizers, draft models and LoRAs that the flags name
  ansible.builtin.include_tasks: companion.yml
  loop: "{{ range(sublet_trial.companions | length) | list }}"
  loop_control: {loop_var: __checkpoint_number}
