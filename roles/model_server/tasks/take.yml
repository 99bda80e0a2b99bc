---
# The part of a start that needs the residents to be down.
- name: take | See that the GPUs are free
  sublet_check:
    check: {gpus_free: "{{ sublet_trial.gpus }}", share: "{{ __model_server_run.gpu_share }}"}
    within: "{{ model_server_exit_timeout if __model_server_stuck else 10 }}"
    id: gpu-busy
    fix: Run invoke trial.quiet first.
    waive: "{{ sublet_trial.waive }}"
  register: __model_server_free
  when: sublet_trial.gpus | length > 0 and not ansible_check_mode

- name: take | Record that the GPUs and the port must come free again
  sublet_record:
    step: serve
    entries: >-
      {{ ([__model_server_freed] if __model_server_has_gpus else []) + ([__model_server_closed] if sublet_host.is_head else []) }}
  vars:
    __model_server_has_gpus: "{{ sublet_trial.gpus | length > 0 and __model_server_free.passed | default(true) }}"
    __model_server_freed:
      kind: check
      phase: stop
      name: the GPUs are free
      check: {gpus_free: "{{ sublet_trial.gpus }}", share: "{{ __model_server_run.gpu_share }}"}
      timeout: "{{ model_server_exit_timeout | int }}"
    __model_server_closed:
      kind: check
      phase: stop
      name: the endpoint is dead
      check: {port_closed: "{{ __model_server_run.endpoint.port }}"}
      timeout: 10
  when: __model_server_has_gpus or sublet_host.is_head

- name: take | Rehearse on the GPUs, unless they had room for it earlier
  ansible.builtin.include_role:
    name: fabric
    tasks_from: rehearse.yml
  vars:
    __fabric_is_last_chance: true
  when: sublet_trial.proofs.rehearsal is not none and not ansible_check_mode
