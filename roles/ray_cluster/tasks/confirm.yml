---
- name: confirm | Wait until this node's Ray listens
  sublet_check:
    check:
      unit: "{{ sublet_host.layout.ray_unit }}"
      tcp: "{{ sublet_facts.address }}:{{ sublet_trial.ray_ports['node-manager-port'] }}"
    within: "{{ ray_cluster_timeout }}"
    log: "{{ __ray_cluster_log }}"
    id: ray-cluster
    fix: Read invoke trial.logs --unit ray --node {{ inventory_hostname }}.

- name: confirm | Wait for every node and GPU
  sublet_probe:
    script: "{{ lookup('ansible.builtin.file', 'members.py') }}"
    argument: {members: "{{ sublet_trial.members }}", within: "{{ ray_cluster_timeout }}"}
    user: "{{ sublet_host.user }}"
    timeout: "{{ 2 * (ray_cluster_timeout | int) }}"
    id: ray-cluster
    fix: Read invoke trial.logs --unit ray.
  register: __ray_cluster_joined
  when: sublet_host.is_head

- name: confirm | Refuse a cluster that is not the expected one
  sublet_refuse:
    findings:
      - id: ray-cluster
        node: "{{ item.key }}"
        message: This node {{ item.value }}
        fix: Check that the nodes reach each other's Ray ports on the fabric; read invoke trial.logs --unit ray.
  loop: "{{ __ray_cluster_joined.found.differences | default({}) | dict2items }}"
