---
- name: Load the host and the trial
  ansible.builtin.import_role:
    name: sublet
  vars:
    __sublet_needs: [runtime, lease]

- name: Prepare the node's system for our units
  ansible.builtin.import_tasks: settle.yml

- name: Make room for a launch without Ray
  ansible.builtin.include_tasks: alone.yml
  when: sublet_trial.cluster is none

- name: Keep a cluster for a launch on Ray
  when: sublet_trial.cluster is not none
  block:
    - name: Compare the running cluster with the wanted one
      ansible.builtin.import_tasks: compare.yml

    - name: Start a new cluster
      ansible.builtin.include_tasks: start.yml
      when: hostvars[sublet_host.head].__ray_cluster_members.found.differences | default(none) != {}

- name: Have each node watch its peers
  ansible.builtin.import_tasks: watch.yml
  when: sublet_trial.peers | length > 0 and not ansible_check_mode
