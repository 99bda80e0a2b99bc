---
# For a command that leaves the loan open, and is no step.
- name: keep | See that the loan will end when it should
  sublet_guard:
  register: __lease_guard

- name: keep | Repair its timer
  ansible.builtin.include_tasks: rearm.yml
  when: __lease_guard.needs_arming
