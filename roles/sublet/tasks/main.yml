---
# Every step begins here, and then has sublet_host, sublet_facts and sublet_trial.
# Under invoke, plugins/callback/sublet_reuse.py says so. What was read only to fill the store has no lease in it.
- name: Keep what an earlier step read, if that was moments ago and nothing has changed since
  ansible.builtin.meta: end_role
  when: >-
    from_the_start | default(false) and lookup('ansible.builtin.env', 'SUBLET_NOTHING_CHANGED') == '1'
    and not sublet_trial.lease_is_clock_time and sublet_trial.problems | length == 0 and sublet_trial.guarded
    and (sublet_trial.preflight.borrowing or not __sublet_borrowing | default(true))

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
