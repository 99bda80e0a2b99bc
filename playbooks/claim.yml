---
# `invoke trial.sweep` runs this around each start of the server.
- name: Keep a bringup from beginning meanwhile
  hosts: head
  become: true
  tasks:
    - name: Tell the head that a bringup is under way
      sublet_claim:
        bringup: "{{ bringup }}"
