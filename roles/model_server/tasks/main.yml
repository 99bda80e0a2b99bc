---
- name: Load the host and the trial
  ansible.builtin.import_role:
    name: sublet
  vars:
    __sublet_needs: [runtime, stage, lease, ray, environment, fabric, patch]

- name: See whether a running server still answers
  sublet_server:
    action: state
  register: __model_server_found
  when: model_server_run == 'serve' and sublet_host.is_head and sublet_trial.server_is_current

- name: Run the server
  ansible.builtin.include_tasks: run.yml
  when: model_server_run == 'serve' or (sublet_trial.smoke is not none and not sublet_trial.server_running)
