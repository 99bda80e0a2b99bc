---
- name: Load the host and the trial
  ansible.builtin.import_role:
    name: sublet
  vars:
    __sublet_needs: [runtime, lease]

- name: Compare the running cluster with the wanted one
  ansible.builtin.import_tasks: compare.yml

- name: Start a new cluster
  ansible.builtin.include_tasks: start.yml
  when: hostvars[sublet_host.head].__ray_cluster_members.found.differences | default(none) != {}

- name: Have each node watch its peers
  ansible.builtin.import_tasks: watch.yml
  when: not ansible_check_mode
