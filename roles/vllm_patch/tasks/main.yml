---
- name: Load the host and the trial
  ansible.builtin.import_role:
    name: sublet
  vars:
    __sublet_needs: [runtime, lease]

- name: Revert what an earlier trial of this loan patched
  ansible.builtin.include_tasks: revert.yml
  when: sublet_trial.patches | length == 0 and 'patch' in sublet_facts.loan.steps

- name: Apply each of the trial's patches
  ansible.builtin.include_tasks: patch.yml
  loop: "{{ sublet_trial.patches }}"
  loop_control:
    loop_var: __vllm_patch_each
    label: "{{ __vllm_patch_each.name }}"
  when: sublet_trial.gpus | length > 0
