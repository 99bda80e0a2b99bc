---
- name: Load the host and the trial
  ansible.builtin.import_role:
    name: sublet
  vars:
    __sublet_needs: [runtime, lease]

- name: Apply each of the trial's patches
  ansible.builtin.include_tasks: patch.yml
  loop: "{{ sublet_trial.patches }}"
  loop_control:
    loop_var: __vllm_patch_each
    label: "{{ __vllm_patch_each.name }}"
  when: sublet_host.gpus | length > 0
