---
- name: compare | See whether the scripts would change
  ansible.builtin.template:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    mode: "0644"
  loop: "{{ __ray_cluster_scripts }}"
  check_mode: true
  diff: false
  register: __ray_cluster_drift
  when: sublet_facts.ray == 'active'

- name: compare | Ask the running cluster for its nodes
  sublet_probe:
    script: "{{ lookup('ansible.builtin.file', 'members.py') }}"
    argument: {members: "{{ sublet_trial.members }}", within: 0}
    user: "{{ sublet_host.user }}"
    timeout: "{{ ray_cluster_timeout }}"
  register: __ray_cluster_members
  vars:
    __ray_cluster_all: "{{ ansible_play_hosts | map('extract', hostvars, '__ray_cluster_drift') }}"
  when:
    - sublet_host.is_head
    - __ray_cluster_all | select('skipped') | length == 0
    - __ray_cluster_all | select('changed') | length == 0
