---
- name: prerequisites | Say what check mode cannot show
  ansible.builtin.debug:
    msg: "would run; not verified ({{ sublet_trial.unverified }})"
  changed_when: true
  run_once: true  # noqa: run-once[task]
  when: sublet_trial.unverified | length > 0

- name: prerequisites | Repair the loan's timer
  ansible.builtin.include_role:
    name: lease
    tasks_from: rearm.yml
  when: sublet_trial.rearm
