---
# For a timer that would not end the loan, or that an earlier release armed.
- name: rearm | Inspect the node
  ansible.builtin.import_role:
    name: sublet
    tasks_from: inspect.yml

- name: rearm | Build the node's command
  sublet_node_command:
  register: __lease_command

- name: rearm | Start the timer again, and see it run
  sublet_guard:
    command: "{{ __lease_command.content }}"
    units: "{{ __lease_units }}"
    fleet:
      members: "{{ dict(groups.all | zip_longest([])) }}"
      member: "{{ inventory_hostname }}"
      inventory: "{{ __lease_inventory }}"
