---
# For `invoke experts.trace --node`. It leaves nothing on the node, so it needs no loan.
- name: Trace the staged checkpoint's experts
  hosts: all
  become: true
  tasks:
    - name: Load the host and the trial
      ansible.builtin.import_role:
        name: sublet
      vars:
        __sublet_needs: [runtime, stage]
        __sublet_borrowing: false

    - name: Trace on one node
      when: inventory_hostname == node and not ansible_check_mode
      block:
        - name: Check that the node holds the weights
          sublet_refuse:
            findings:
              - id: bad-argument
                message: It lends no GPU, so the checkpoint and torch are not on it
                fix: Give --node a node with a GPU.
          when: not sublet_trial.gpus

        - name: Check that the runtime is an environment
          sublet_refuse:
            findings:
              - id: bad-argument
                message: A trace cannot run in the trial's image
                fix: Give --trial a trial of the same model whose runtime has releases.
          when: sublet_trial.container is not none

        - name: Generate answers through the expert store
          sublet_probe:
            script: "{{ script }}"
            argument:
              folder: "{{ sublet_trial.checkpoint.path }}"
              name: "{{ sublet_trial.settings.model.source }}"
              job: "{{ job }}"
            prefix: "{{ sublet_trial.runtime.path }}"
            user: "{{ sublet_host.user }}"
            env: "{{ sublet_host.env | combine(__trace_environment) }}"
            timeout: 86400
            id: trace-failed
            fix: Remove the cause and run invoke experts.trace again.
          vars:
            ansible_no_target_syslog: true  # or the prompts would be kept in the owner's journal
            __trace_environment:
              CUDA_DEVICE_ORDER: PCI_BUS_ID
              CUDA_VISIBLE_DEVICES: "{{ sublet_host.gpus | join(',') }}"
              HF_HUB_OFFLINE: "1"
              USER: "{{ sublet_host.user }}"
          register: __trace_done

        - name: Check the tracer's result
          sublet_refuse:
            findings: "{{ __trace_done.found.findings }}"
          when: __trace_done.found.findings | length > 0
