---
# A log holds every start of the loan, so what belongs to this one is noted while it is the latest.
- name: launchers | Read the script of each of the server's processes, and what it logged of its memory
  sublet_launchers:
    loan: "{{ sublet_facts.loan.id }}"
    marks: "{{ sublet_trial.serve.endpoint.memory_lines }}"
  register: __telemetry_launchers

- name: launchers | Keep them with the head's record of this start
  sublet_launchers:
    by_node: >-
      {{ dict(ansible_play_hosts
              | zip(ansible_play_hosts | map('extract', hostvars, ['__telemetry_launchers', 'launchers']))) }}
  when: sublet_host.is_head
