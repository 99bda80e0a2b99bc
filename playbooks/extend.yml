---
- name: Move the deadline to `seconds` from now, or remove it if that is null
  hosts: all
  become: true
  tasks:
    - name: Move the deadline
      sublet_deadline:
        seconds: "{{ seconds }}"
