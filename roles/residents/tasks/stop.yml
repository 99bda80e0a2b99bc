---
- name: stop | List the running residents, dependents first
  sublet_stop_order:
    declared: "{{ sublet_host.residents }}"
    only_ray: "{{ __residents_step == 'ray' }}"
  register: __residents_running

- name: stop | Record how to start and check each
  sublet_record:
    step: "{{ __residents_step }}"
    entries: "{{ __residents_running.entries }}"
  when: __residents_running.units | length > 0

- name: stop | Stop each
  sublet_stop:
    entries: "{{ __residents_running.entries }}"
  when: __residents_running.units | length > 0
