---
- name: Step 11, serve
  hosts: all
  become: true
  any_errors_fatal: true
  roles: [model_server]
  tasks:
    # A bringup has done this in step 4, and a sweep's variants are not the loan's trial.
    - name: Have the loan name the trial that serves
      ansible.builtin.include_role: {name: lease, tasks_from: served.yml}
      when: bringup is undefined and not ansible_check_mode

    # On Ray, the head's log has every worker's lines.
    - name: Note the server's processes for the report
      ansible.builtin.include_role: {name: telemetry, tasks_from: launchers.yml}
      when: sublet_trial.cluster is none and not ansible_check_mode

    - name: Note how this bringup leaves the node, so that a rerun can tell that nothing has changed
      sublet_settled:
        inputs: "{{ bringup_inputs }}"
      when: bringup_inputs is defined and not ansible_check_mode
