---
- name: Move the deadline to `seconds` from now, or remove it if that is null
  hosts: all
  become: true
  # Modules unpack themselves into a temporary folder, and the disk may be full.
  environment: {TMPDIR: /run}
  tasks:
    - name: Move the deadline
      sublet_deadline:
        seconds: "{{ seconds }}"
