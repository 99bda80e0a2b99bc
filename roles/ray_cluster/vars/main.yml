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

# The first of these lines that a dead Ray has logged gives the fix.
__ray_cluster_causes:
  - {line: Result=oom-kill, fix: "The kernel killed it for want of RAM. Lower object_store, or have memory freed."}
  - {line: No space left on device, fix: "Free some space in /var/lib/sublet, or in /dev/shm."}
  - {line: Address already in use, fix: "Move sublet's ports with sublet_ray_port, on every node."}
  - {line: Failed to start the grpc server, fix: "Move sublet's ports with sublet_ray_port, on every node."}
  - {line: Version mismatch, fix: "Run invoke trial.runtime, which gives every node the same Ray and Python."}
  - {line: exceeds /dev/shm size, fix: "Run invoke trial.shm, or lower object_store."}
  - {line: requested object store memory size, fix: "Lower object_store, or have memory freed."}
  - {line: Too many open files, fix: "Have fs.nr_open and fs.file-max raised on the node."}
  - {line: pthread_create, fix: "The node allows too few threads. Have kernel.threads-max or kernel.pid_max raised."}
  - {line: Illegal instruction, fix: "This CPU lacks an instruction that the build of Ray needs. Use another release."}
  - {line: Failed to connect to GCS, fix: "Let every node reach sublet's ports on the head, over the fabric."}
  - {line: ModuleNotFoundError, fix: "The environment is damaged, or PYTHONPATH in sublet_env hides a part of it."}
