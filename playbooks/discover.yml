---
# For an inventory that has only host names so far, so it does not begin with the sublet role.
- name: Describe each node
  hosts: all
  become: true
  tasks:
    - name: Note what the inventory says already
      ansible.builtin.set_fact:
        discover_known:
          is_head: "{{ 'head' in group_names }}"
          configured: "{{ sublet_gpus is defined or sublet_fabric_interface is defined or sublet_residents is defined }}"

    - name: Find its GPUs, networks, environments and residents
      sublet_discover:
