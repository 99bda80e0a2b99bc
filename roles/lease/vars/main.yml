---
# Every node takes the id that the head was given.
__lease_loan: "{{ hostvars[sublet_host.head].sublet_trial.loan }}"
__lease_switches: >-
  {{ ansible_play_hosts | map('extract', hostvars, ['sublet_facts', 'loan']) | select
     | selectattr('operator', 'eq', __lease_loan.operator)
     | rejectattr('trial_file', 'eq', __lease_loan.trial_file) | length > 0 }}
__lease_inventory: "{{ ansible_inventory_sources | map('realpath') | map('regex_replace', '/hosts[.]\\w+$', '') | join(',') }}"
__lease_units:
  service: "{{ lookup('ansible.builtin.template', 'sublet-lease.service.j2') }}"
  timer: "{{ lookup('ansible.builtin.template', 'sublet-lease.timer.j2') }}"
