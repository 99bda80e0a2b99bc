---
- name: start | Stop what is stale, and make the serving user's folders
  ansible.builtin.import_tasks: clear.yml

# A new one for each cluster, so that no stale node can join it.
- name: start | Make up a token
  ansible.builtin.set_fact:
    __ray_cluster_token: "{{ lookup('ansible.builtin.password', '/dev/null', length=64, chars=['hexdigits']) }}"
  run_once: true  # noqa: run-once[task]
  no_log: true

- name: start | Write the token
  sublet_put:
    dest: "{{ sublet_host.layout.ray_token }}"
    content: "{{ __ray_cluster_token }}"
    owner: "{{ sublet_host.user }}"
    mode: "0600"
  no_log: true

- name: start | Write the scripts
  ansible.builtin.template:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    mode: "0644"
  loop: "{{ __ray_cluster_scripts }}"

- name: start | Pause an owner's Ray that is declared a resident
  ansible.builtin.include_role:
    name: residents
    tasks_from: stop.yml
  vars:
    __residents_step: ray
  when: sublet_host.residents | selectattr('ray') | length > 0

- name: start | Measure the RAM that others will go on using
  sublet_hardware:
    interface: "{{ sublet_host.fabric_interface }}"
    residents: "{{ sublet_host.residents }}"
    gpus: "{{ sublet_trial.gpus }}"
  register: __ray_cluster_room
  when: sublet_host.gpus | length > 0 and 'ram-short' not in sublet_trial.waive

# A worker keeps trying to reach the head while that starts.
- name: start | Start Ray
  ansible.builtin.import_role:
    name: sublet
    tasks_from: service.yml
  vars:
    __sublet_service:
      step: ray
      unit: "{{ sublet_host.layout.ray_unit }}"
      description: Ray
      script: "{{ __ray_cluster_scripts[1].dest }}"
      log: "{{ __ray_cluster_log }}"
      last_words: "{{ __ray_cluster_own_logs }}"
      beside: "{{ __ray_cluster_room.hardware | default(none) }}"

- name: start | Confirm the cluster
  ansible.builtin.import_tasks: confirm.yml
  when: not ansible_check_mode
