---
- name: settings | Keep the resolved settings beside the logs, with those of the loan's earlier trials
  sublet_settings:
    loan: "{{ __lease_loan.id }}"
    settings: "{{ __lease_settings | to_json }}"
  vars:
    __lease_unsaid: [layout, changed, failed, notify]  # notify may hold a secret URL
    __lease_settings:
      format: 1
      name: "{{ sublet_trial.name }}"
      file: "{{ sublet_trial.file }}"
      trial: "{{ sublet_trial.settings }}"
      host: "{{ sublet_host | dict2items | rejectattr('key', 'in', __lease_unsaid) | items2dict }}"
      gpus: "{{ sublet_trial.gpus }}"
      runtime: "{{ sublet_trial.runtime }}"
      checkpoint: "{{ sublet_trial.checkpoint }}"
      companions: "{{ sublet_trial.companions | map(attribute='path') | select | list }}"
