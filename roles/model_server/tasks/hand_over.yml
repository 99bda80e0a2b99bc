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

- name: hand_over | Count the lease from now, and put out the fuse
  sublet_deadline:
    action: count

- name: hand_over | Let another bringup begin
  sublet_claim:
    bringup: "{{ bringup }}"
    state: dropped
  when: bringup is defined and sublet_host.is_head
