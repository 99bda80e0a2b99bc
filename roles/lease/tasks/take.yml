---
- name: take | Open the ledger, note the starting state and start the timer
  sublet_loan:
    loan: "{{ __lease_loan | combine({'member': inventory_hostname, 'inventory': __lease_inventory, 'gpus': sublet_trial.gpus}) }}"
    seconds: "{{ sublet_trial.lease_seconds }}"
    floating: "{{ bringup is defined and not sublet_trial.lease_is_clock_time }}"
    declared: "{{ sublet_host.residents }}"
    notify: "{{ sublet_host.notify }}"
    health: "{{ __lease_health.residents | default([]) }}"
    command: "{{ __lease_command.content }}"
    units: "{{ __lease_units }}"
