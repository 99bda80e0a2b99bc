---
# Once for each cluster: in step 7 if the GPUs have room, and otherwise before the first weights load.
- name: rehearse | Compile a kernel on each GPU, and pass a tensor between every pair
  sublet_prove:
    script: rehearse.py
    request: "{{ sublet_trial.proofs.rehearsal | combine(__fabric_terms) }}"
    id: rehearsal-failed
  vars:
    __fabric_terms:
      deadline: "{{ fabric_rehearsal_timeout | int }}"
      device: "{{ fabric_rehearsal_device }}"
      room_mib: "{{ 0 if __fabric_is_last_chance | default(false) else fabric_rehearsal_room | int }}"
  when: sublet_host.is_head
