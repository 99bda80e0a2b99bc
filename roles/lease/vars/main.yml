---
# Every node takes the id that the head was given.
__lease_loan: "{{ hostvars[sublet_host.head].sublet_trial.loan }}"
