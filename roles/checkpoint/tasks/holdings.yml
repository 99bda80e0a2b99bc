---
- name: holdings | Inspect the node
  ansible.builtin.import_role:
    name: sublet
    tasks_from: inspect.yml

- name: holdings | List the weights in the store and the archive
  sublet_holdings:
    store: "{{ sublet_host.store }}"
    archive: "{{ sublet_host.archive }}"
  register: __checkpoint_held
