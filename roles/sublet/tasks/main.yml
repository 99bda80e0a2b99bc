---
# Every step begins here, and then has sublet_host, sublet_facts and sublet_trial.
- name: Inspect the node
  ansible.builtin.import_tasks: inspect.yml

- name: Load the trial
  sublet_trial:
    trial: "{{ trial | default('') }}"
    loan: "{{ loan | default('') }}"
    lease: "{{ lease | default('') }}"
    needs: "{{ __sublet_needs | default([]) }}"
    borrowing: "{{ __sublet_borrowing | default(true) }}"
    strict: "{{ __sublet_strict | default(true) }}"
  register: sublet_trial

- name: See to what the step lacks
  ansible.builtin.include_tasks: prerequisites.yml
  when: sublet_trial.unverified | length > 0 or sublet_trial.rearm

- name: Leave a step whose prerequisites are missing
  ansible.builtin.meta: end_play
  when: sublet_trial.unverified | length > 0
