---
- name: Tidy up after a benchmark that was interrupted
  hosts: all
  become: true
  tasks:
    - name: Inspect the node
      ansible.builtin.import_role: {name: sublet, tasks_from: inspect.yml}

    - name: End the telemetry
      ansible.builtin.import_role: {name: telemetry, tasks_from: finish.yml}
