---
# For the question that invoke asks first. `in_the_way` has the trial's GPUs on each node whose residents it would stop.
- name: List what would be stopped
  hosts: all
  become: true
  tasks:
    - name: Read the inventory
      ansible.builtin.import_role: {name: sublet, tasks_from: host.yml}

    - name: List the running residents, and the units that would fall with them
      sublet_stop_order:
        declared: "{{ sublet_host.residents }}"
        gpus: "{{ in_the_way[inventory_hostname] }}"
        only_ray: "{{ only_ray }}"
      when: inventory_hostname in in_the_way
