---
- name: Load the host and the trial
  ansible.builtin.import_role:
    name: sublet
  vars:
    __sublet_needs: [runtime, stage, lease, ray, fabric]

- name: See whether a running server still answers
  sublet_server:
    action: state
  register: __model_server_found
  when: model_server_run == 'serve' and sublet_host.is_head and sublet_trial.server_is_current

- name: Run the server
  when: model_server_run == 'serve' or (sublet_trial.smoke is not none and not sublet_trial.server_running)
  block:
    - name: Plan the offload, if it is auto
      ansible.builtin.import_role:
        name: sublet
        tasks_from: size.yml
      vars:
        __sublet_run: "{{ model_server_run }}"
      when: sublet_trial[model_server_run].auto

    - name: Light the fuse
      ansible.builtin.import_role:
        name: lease
        tasks_from: fuse.yml
      when: __model_server_state != 'serving'

    - name: Start the server
      ansible.builtin.include_tasks: start.yml
      when: __model_server_state not in ['serving', 'starting']

    - name: Wait for the known answer
      ansible.builtin.include_tasks: wait.yml
      when: sublet_host.is_head and (__model_server_state in ['serving', 'starting'] or not ansible_check_mode)

    - name: End the smoke run
      ansible.builtin.import_tasks: revert.yml
      when: model_server_run == 'smoke'

    - name: Leave the server in the nodes' care
      ansible.builtin.import_tasks: hand_over.yml
      when: model_server_run == 'serve' and not ansible_check_mode
