---
- name: Load the host and the trial
  ansible.builtin.import_role:
    name: sublet
  vars:
    __sublet_needs: [runtime, lease]

- name: Prepare the node's system for our units
  ansible.builtin.import_tasks: settle.yml

- name: Make room for an engine that runs on the head alone
  ansible.builtin.include_tasks: alone.yml
  when: not sublet_trial.engine.uses_ray

- name: Keep a cluster for an engine on Ray
  when: sublet_trial.engine.uses_ray
  block:
    - name: Compare the running cluster with the wanted one
      ansible.builtin.import_tasks: compare.yml

    - name: Start a new cluster
      ansible.builtin.include_tasks: start.yml
      when: hostvars[sublet_host.head].__ray_cluster_members.found.differences | default(none) != {}

    - name: Have each node watch its peers
      ansible.builtin.import_tasks: watch.yml
      when: not ansible_check_mode
