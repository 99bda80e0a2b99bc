---
- name: hand_over | Give the node back if a process of the server, or its worker, is gone for good
  sublet_watch:
    step: serve
    event: server-lost
    grace: "{{ sublet_host.grace }}"
    watches: "{{ __model_server_run.watches[inventory_hostname] | combine(__model_server_heard_by, recursive=true) }}"
    group: "{{ sublet_facts.loan_gid if sublet_trial.gpus else none }}"
  vars:
    __model_server_heard_by: "{{ {'the server': {'http': __model_server_answered.health}} if sublet_host.is_head else {} }}"

- name: hand_over | Let each node see whether the server is in use
  sublet_use:
    is_head: "{{ sublet_host.is_head }}"
    address: "{{ sublet_trial.members[sublet_host.head].address if sublet_trial.members | length > 1 else none }}"
    port: "{{ sublet_host.ray_port + sublet_host.layout.use_port_offset }}"

- name: hand_over | Count the lease from now
  sublet_deadline:
    action: count
    seconds: "{{ sublet_host.fuse if bringup.attended | default(false) else none }}"

- name: hand_over | Let another bringup begin
  sublet_claim:
    bringup: "{{ bringup }}"
    state: dropped
  when: bringup is defined and sublet_host.is_head and not bringup.attended | default(false)
