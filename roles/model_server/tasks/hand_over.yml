---
- name: hand_over | Give the node back if the server or its worker is gone for good
  sublet_watch:
    step: serve
    event: server-lost
    grace: "{{ sublet_host.grace }}"
    watches: "{{ {'the server': __model_server_alive} if sublet_host.is_head else {} }}"
    group: "{{ sublet_facts.loan_gid if sublet_host.gpus else none }}"
  vars:
    __model_server_alive: {unit: "{{ sublet_host.layout.server_unit }}", http: "{{ __model_server_answered.health }}"}

- name: hand_over | Count the lease from now, and put out the fuse
  sublet_deadline:
    action: count

- name: hand_over | Let another bringup begin
  sublet_claim:
    bringup: "{{ bringup }}"
    state: dropped
  when: bringup is defined and sublet_host.is_head
