---
- name: Load the host and the trial
  ansible.builtin.import_role:
    name: sublet
  vars:
    __sublet_needs: [runtime, lease]

- name: Look for a patch of an earlier trial that this one does not want, or that is in another runtime
  sublet_patched:
    patches: "{{ sublet_trial.patches if sublet_trial.gpus else [] }}"
    runtime: "{{ sublet_trial.runtime }}"
    user: "{{ sublet_host.user }}"
    diffs: "{{ sublet_trial.diffs if sublet_trial.gpus else '' }}"
  register: __vllm_patch_earlier
  when: "'patch' in sublet_facts.loan.steps"

- name: Revert what an earlier trial of this loan patched
  ansible.builtin.include_tasks: revert.yml
  when: __vllm_patch_earlier.unwanted | default([]) | length > 0

- name: Apply each of the trial's patches
  ansible.builtin.include_tasks: patch.yml
  loop: "{{ sublet_trial.patches }}"
  loop_control:
    loop_var: __vllm_patch_each
    label: "{{ __vllm_patch_each.name }}"
  when: sublet_trial.gpus | length > 0

- name: Apply the trial's own diffs
  ansible.builtin.include_tasks: diffs.yml
  when: sublet_trial.gpus | length > 0 and sublet_trial.diffs | length > 0
