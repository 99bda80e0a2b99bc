---
__ray_cluster_scripts:
  - {src: env.sh.j2, dest: "{{ sublet_host.layout.environment }}"}
  - {src: ray.sh.j2, dest: "{{ sublet_host.layout.run }}/ray.sh"}
__ray_cluster_log: "{{ sublet_host.layout.logs }}/{{ sublet_facts.loan.id }}/ray.log"
# Ray's session folder goes with the loan, and these explain a node's death.
__ray_cluster_own_logs: >-
  {{ [sublet_host.layout.work ~ '/ray/session_latest/logs/']
     | product(['raylet.out', 'raylet.err'] + (['gcs_server.out', 'gcs_server.err'] if sublet_host.is_head else []))
     | map('join') }}
__ray_cluster_any_runs: "{{ 'active' in ansible_play_hosts | map('extract', hostvars, ['sublet_facts', 'ray']) }}"
__ray_cluster_any_differs: >-
  {{ ansible_play_hosts | map('extract', hostvars, '__ray_cluster_other') | select('changed') | length > 0 }}
__ray_cluster_beacon: "{{ sublet_host.layout.run }}/beacon.sh"
# It reads these in order, and an earlier one may replace the whole list.
__ray_cluster_needrestart: /etc/needrestart/conf.d/zz-sublet.conf
