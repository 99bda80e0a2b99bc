---
- name: run | Check the new settings while the earlier server still runs
  ansible.builtin.include_tasks: vet.yml
  when: sublet_host.is_head and sublet_trial.server_running and not sublet_trial.server_is_current

- name: run | Plan the offload, if it is auto
  ansible.builtin.include_role:
    name: sublet
    tasks_from: size.yml
  vars:
    __sublet_run: "{{ model_server_run }}"
  when: sublet_trial[model_server_run].auto

- name: run | Keep the deadline near, in case this command dies
  ansible.builtin.import_role:
    name: lease
    tasks_from: fuse.yml
  when: __model_server_state != 'serving'

- name: run | Start the server
  ansible.builtin.include_tasks: "{{ 'go.yml' if __model_server_held.held | default(false) else 'start.yml' }}"
  when: __model_server_state not in ['serving', 'starting']

- name: run | Wait for the known answer
  ansible.builtin.include_tasks: wait.yml
  when: sublet_host.is_head and (__model_server_state in ['serving', 'starting'] or not ansible_check_mode)

- name: run | End the smoke run
  ansible.builtin.import_tasks: revert.yml
  when: model_server_run == 'smoke'

- name: run | Leave the server in the nodes' care
  ansible.builtin.import_tasks: hand_over.yml
  when: model_server_run == 'serve' and not ansible_check_mode
