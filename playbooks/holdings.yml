---
- name: List each node's weights
  hosts: all
  become: true
  # Modules unpack themselves into a temporary folder, and the disk may be full.
  environment: {TMPDIR: /run}
  tasks:
    - name: List the weights
      ansible.builtin.import_role: {name: checkpoint, tasks_from: holdings.yml}

    - name: Stop a transfer
      sublet_job:
        state: stopped
      when: stop_transfer | default(false) | bool
