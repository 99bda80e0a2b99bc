---
- name: diffs | Back up and edit the files, or else lay changed copies beside them
  sublet_diffs:
    state: applied
    diffs: "{{ sublet_trial.diffs }}"
    runtime: "{{ sublet_trial.runtime }}"
    user: "{{ sublet_host.user }}"
    env: "{{ sublet_trial.variables }}"
  register: __vllm_patch_diffs

- name: diffs | Copy the backups to the run directory
  sublet_collect:
    loan: "{{ sublet_facts.loan }}"
  when: __vllm_patch_diffs.method == 'file'
