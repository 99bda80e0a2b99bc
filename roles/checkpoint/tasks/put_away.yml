---
- name: put_away | See what each node has
  ansible.builtin.import_tasks: holdings.yml

- name: put_away | Choose the weights
  sublet_choose:
    disposal: "{{ __checkpoint_disposal }}"
    name: "{{ checkpoint_name | default('') }}"
    key: "{{ checkpoint_key | default('') }}"
    held: "{{ __checkpoint_held_by_node }}"
  register: __checkpoint_chosen
  run_once: true  # noqa: run-once[task]

- name: put_away | Copy them to the archive, and read them back
  ansible.builtin.import_tasks: copy.yml
  vars:
    __checkpoint_work: "{{ __checkpoint_chosen.work }}"
  when: inventory_hostname in __checkpoint_work.places | default([])

# A node on which anything has failed does not come this far.
- name: put_away | Vouch for the archive's copy
  ansible.builtin.set_fact:
    __checkpoint_archived: "{{ __checkpoint_chosen.work.name }}"
  when: inventory_hostname == __checkpoint_chosen.work.archive

- name: put_away | Delete them from the store
  sublet_delete:
    store: "{{ sublet_host.store }}"
    name: "{{ __checkpoint_chosen.work.name }}"
  when:
    - inventory_hostname in __checkpoint_chosen.work.nodes | default([])
    - >-
      __checkpoint_disposal == 'delete'
      or hostvars[__checkpoint_chosen.work.archive].__checkpoint_archived | default('') == __checkpoint_chosen.work.name
