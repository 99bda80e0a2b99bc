---
- name: source | Verify the folder
  sublet_verify:
    what: staging {{ sublet_trial.settings.model.source }}
    kind: source
    settings:
      path: "{{ sublet_trial.source_folder }}"
      include: "{{ sublet_trial.settings.model.include }}"
      exclude: "{{ sublet_trial.settings.model.exclude }}"
      root: "{{ sublet_host.store }}/checkpoints"
      reader: "{{ sublet_host.user }}"
      deep: "{{ __checkpoint_deep }}"
      may_defer: "{{ __checkpoint_may_defer | default(false) }}"
  register: __checkpoint_source
  when: sublet_trial.source_folder is not none
