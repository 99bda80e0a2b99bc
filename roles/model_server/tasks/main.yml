---
- name: Load the host and the trial
  ansible.builtin.import_role:
    name: sublet
  vars:
    __sublet_needs: [runtime, stage, lease, ray, fabric]

- name: Run the server
  when: model_server_run == 'serve' or (sublet_trial.smoke is not none and not sublet_trial.server_running)
  block:
    - name: Start the server
      ansible.builtin.include_tasks: start.yml
      when: not sublet_trial.server_running

    - name: Wait for the known answer
      ansible.builtin.include_tasks: wait.yml
      when: sublet_host.is_head and (sublet_trial.server_running or not ansible_check_mode)

    - name: End the smoke run
      ansible.builtin.import_tasks: revert.yml
      when: model_server_run == 'smoke'
