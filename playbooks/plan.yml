---
- name: Gather what a plan is made from
  hosts: all
  become: true
  any_errors_fatal: true
  tasks:
    - name: Read the inventory
      ansible.builtin.import_role: {name: sublet, tasks_from: host.yml}

    - name: Inspect a GPU node, unless its hardware is declared
      ansible.builtin.include_role: {name: sublet, tasks_from: inspect.yml}
      when:
        - sublet_host.gpus | length > 0
        - probe | default(false) | bool or not (sublet_host.hardware.gpu_memory | default(none) and sublet_host.hardware.ram)

    - name: Measure the nodes and read the headers
      ansible.builtin.import_role: {name: sublet, tasks_from: measure.yml}
