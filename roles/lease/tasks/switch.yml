---
# The server stops before the loan takes another trial's name, so the loan never names one while another serves.
- name: switch | See that the other trial is prepared
  ansible.builtin.import_role:
    name: sublet
  vars:
    __sublet_needs: [runtime, stage]

- name: switch | Stop the earlier trial's server, and leave the residents down
  when: sublet_trial.server_running and not sublet_trial.server_is_current
  block:
    - name: switch | Check the other trial's settings while that server still runs
      ansible.builtin.include_role: {name: model_server, tasks_from: vet.yml}
      when: sublet_host.is_head

    - name: switch | Keep the deadline near, in case this command dies
      ansible.builtin.import_tasks: fuse.yml

    - name: switch | Stop the server, and wait for its workers to leave the GPUs
      sublet_undo:
        step: serve
        phases: [stop]
        carry_on: true
      register: __lease_stopped

    # Step 6 then starts a new cluster.
    - name: switch | Stop our Ray if a worker did not leave
      sublet_undo:
        step: ray
        phases: [stop]
      when: ansible_play_hosts | map('extract', hostvars, ['__lease_stopped', 'findings']) | flatten | length > 0
