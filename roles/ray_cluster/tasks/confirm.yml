---
# No node goes on waiting for one whose Ray has died, and the network is blamed only if all are alive.
- name: confirm | Wait for the cluster, or for the first death
  any_errors_fatal: true
  module_defaults:
    sublet_started:
      address: "{{ sublet_facts.address }}:{{ sublet_trial.ray_ports['node-manager-port'] }}"
      within: "{{ ray_cluster_timeout }}"
      log: "{{ __ray_cluster_log }}"
      causes: "{{ __ray_cluster_causes }}"
      fix: Read invoke trial.logs --unit ray --node {{ inventory_hostname }}.
  block:
    - name: confirm | Wait until the head's Ray listens
      sublet_started:
      when: sublet_host.is_head

    - name: confirm | Wait until each other node's Ray listens
      sublet_started:
        head: "{{ sublet_trial.members[sublet_host.head].address }}:{{ sublet_trial.ray_ports.port }}"
      when: not sublet_host.is_head

    - name: confirm | Wait for every node and GPU
      sublet_probe:
        script: "{{ lookup('ansible.builtin.file', 'members.py') }}"
        argument:
          members: "{{ sublet_trial.members }}"
          within: "{{ ray_cluster_timeout }}"
          port: "{{ sublet_trial.ray_ports['node-manager-port'] }}"
        user: "{{ sublet_host.user }}"
        timeout: "{{ 2 * (ray_cluster_timeout | int) }}"
      register: __ray_cluster_joined
      when: sublet_host.is_head

    # Ray's unit ends a few seconds after the process that listens.
    - name: confirm | Check that each node's Ray still runs
      sublet_started:
        within: 10
        insist: false
      when: hostvars[sublet_host.head].__ray_cluster_joined.found.differences | default(none) != {}

- name: confirm | Check that the cluster answers
  sublet_refuse:
    findings:
      - {id: ray-cluster, message: "{{ __ray_cluster_joined.problem }}", fix: Read invoke trial.logs --unit ray.}
  when: __ray_cluster_joined.problem is defined

- name: confirm | Check that every node has joined
  sublet_refuse:
    findings:
      - id: ray-cluster
        node: "{{ item.key }}"
        message: This node {{ item.value }}
        fix: Check that the nodes reach each other's Ray ports on the fabric; read invoke trial.logs --unit ray.
  loop: "{{ __ray_cluster_joined.found.differences | default({}) | dict2items }}"
