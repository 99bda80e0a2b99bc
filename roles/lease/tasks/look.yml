---
- name: look | See that the loan will end when it should
  sublet_guard:
    inventory: "{{ __lease_inventory }}"
  register: __lease_guard

- name: look | Account for the other members of the loan
  sublet_members:
    reports: __lease_guard
  register: __lease_members
