---
- name: Load the host and the trial
  ansible.builtin.import_role:
    name: sublet

- name: Make way for another trial in the operator's loan
  ansible.builtin.include_tasks: switch.yml
  when: __lease_switches

# Apart, because checks can be slow: an interrupted task must not open a ledger after the rollback.
- name: Note the residents' health
  sublet_health:
    declared: "{{ sublet_host.residents }}"
  register: __lease_health
  when: sublet_facts.loan is none

- name: Build the node's command
  sublet_node_command:
  register: __lease_command
  run_once: true  # noqa: run-once[task]

# Of two operators, the one who gets the head gets every node.
- name: Take the head
  ansible.builtin.import_tasks: take.yml
  when: sublet_host.is_head

- name: Take the other nodes
  ansible.builtin.import_tasks: take.yml
  when: not sublet_host.is_head

- name: Make the serving user and the loan's folders
  ansible.builtin.import_tasks: move_in.yml
