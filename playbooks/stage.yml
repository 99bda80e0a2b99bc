---
- name: Step 3, stage
  hosts: all
  become: true
  any_errors_fatal: true
  roles: [checkpoint]
  tasks:
    - name: Have the engine judge the trial against the staged weights
      sublet_validate:
      when: sublet_trial.takes_part
