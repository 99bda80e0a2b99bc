---
__fabric_basis: >-
  {{ [sublet_trial.proofs.basis]
     + ansible_play_hosts | map('extract', hostvars, '__fabric_reached') | map(attribute='link', default='') | list }}
__fabric_may_trust: "{{ bringup is defined and not deep | default(false) and 'serve' not in sublet_facts.loan.steps }}"
__fabric_passed_at: "{{ hostvars[sublet_host.head].__fabric_earlier.at | default(none) }}"
