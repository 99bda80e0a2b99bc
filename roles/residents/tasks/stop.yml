---
- name: stop | List the running residents, dependents first
  sublet_stop_order:
    declared: "{{ sublet_host.residents }}"
    gpus: "{{ sublet_trial.gpus }}"
    only_ray: "{{ __residents_step == 'ray' }}"
    settle: "{{ sublet_host.settle }}"
    boot_wait: "{{ sublet_host.boot_wait }}"
  register: __residents_running

- name: stop | Keep the deadline near, in case this command dies
  ansible.builtin.import_role:
    name: lease
    tasks_from: fuse.yml
  when: __residents_step == 'ray' or not sublet_trial.server_running

- name: stop | Record how to free, start and check each
  sublet_record:
    step: "{{ __residents_step }}"
    entries: "{{ __residents_running.entries }}"
  when: __residents_running.entries | length > 0

- name: stop | Hold each down, and stop it
  sublet_stop:
    entries: "{{ __residents_running.entries }}"
    drop_ins: "{{ __residents_running.drop_ins }}"
    stops: "{{ __residents_running.stops }}"
  when: __residents_running.entries | length > 0
