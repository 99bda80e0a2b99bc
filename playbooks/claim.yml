---
# `invoke trial.sweep` runs this around each start of the server.
- name: Keep a bringup from beginning meanwhile
  hosts: head
  become: true
  tasks:
    - name: Claim the head
      sublet_claim:
        bringup: "{{ bringup }}"
