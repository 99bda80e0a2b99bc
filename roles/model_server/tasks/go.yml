---
- name: go | Take the GPUs and the port
  ansible.builtin.import_tasks: take.yml

- name: go | Let the held server go on
  sublet_held:
    state: released
