---
# `invoke trial.bringup` runs this in place of its steps when every node is as the last one left it.
- name: See that the weights are unchanged, and that the server answers
  hosts: all
  become: true
  any_errors_fatal: true
  roles: [checkpoint]
  tasks:
    - name: Ask the server for the known answer
      sublet_server:
        action: state
      when: sublet_host.is_head
