---
__model_server_run: "{{ sublet_trial[model_server_run] }}"
__model_server_script: "{{ sublet_host.layout.run }}/{{ model_server_run }}.sh"
__model_server_log: "{{ sublet_host.layout.logs }}/{{ sublet_facts.loan.id }}/{{ model_server_run }}.log"
__model_server_poll_seconds: 10
