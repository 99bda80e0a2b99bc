---
- name: inspect | Read the inventory
  ansible.builtin.import_tasks: host.yml

- name: inspect | Read the node's state
  sublet_facts:
    store: "{{ sublet_host.store }}"
    user: "{{ sublet_host.user }}"
    interface: "{{ sublet_host.fabric_interface }}"
  register: sublet_facts
