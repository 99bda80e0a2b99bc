---
__model_server_run: "{{ __sublet_sized.run | default(sublet_trial[model_server_run]) }}"
__model_server_script: "{{ sublet_host.layout.run }}/{{ model_server_run }}.sh"
__model_server_logs: "{{ sublet_host.layout.logs }}/{{ sublet_facts.loan.id }}"
__model_server_endpoint: >-
  {{ __model_server_run.endpoint | combine({'log': __model_server_logs ~ '/' ~ model_server_run ~ '.log'}) }}
__model_server_own: "{{ __model_server_run.processes | selectattr('node', 'eq', inventory_hostname) }}"
__model_server_ram: "{{ __model_server_room.hardware | default(none) }}"
__model_server_poll_seconds: 10
__model_server_state: "{{ hostvars[sublet_host.head].__model_server_found.state | default('stopped') }}"
__model_server_answered: "{{ __model_server_found if __model_server_ready is skipped else __model_server_ready }}"
__model_server_stuck: >-
  {{ ansible_play_hosts | map('extract', hostvars, '__model_server_cleared') | selectattr('findings', 'defined')
     | map(attribute='findings') | flatten | length > 0 }}
__model_server_held_in: "{{ sublet_host.layout.hold | dirname }}"
__model_server_held_script: "{{ __model_server_held_in }}/{{ __model_server_process.name }}.sh"
