---
# First, and with no variable of the inventory's: a mistake there must not keep the residents down.
- name: restore | Stop what we started, restore patched files, start and check the residents
  sublet_undo:
    phases: [stop, files, residents]
    loan: "{{ loan | default('') }}"
    ending: "{{ __lease_ending | default(false) }}"
    carry_on: true
  register: __lease_restored
