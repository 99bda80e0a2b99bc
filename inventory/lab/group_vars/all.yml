---
# Each checkout has its own lab. `invoke lab.up` writes its SSH settings to this folder.
lab_cache: "{{ lookup('env', 'SUBLET_CACHE') or lookup('env', 'HOME') ~ '/.cache/sublet' }}"
lab_state: "{{ lab_cache }}/lab/{{ (inventory_dir | realpath | hash('sha1'))[:10] }}"
ansible_ssh_common_args: -F {{ (lab_state ~ '/ssh_config') | quote }}
ansible_control_path_dir: "{{ lab_state }}"
ansible_python_interpreter: /usr/bin/python3

sublet_default_trial: lab
sublet_store: /data/sublet
sublet_fabric_interface: fab0
ray_cluster_max_cpus: 1
# Three stages on two cores make about a token a second.
model_server_cold_tokens: 16
# The nodes have no compiler and no CUDA.
sublet_waive: [compiler-missing, rehearsal-failed]
sublet_env:
  # The stand-in for vLLM's kernels, and settings for three workers on few cores.
  PYTHONPATH: /opt/lab/kernels
  OMP_NUM_THREADS: 1
  TORCH_COMPILE_DISABLE: 1
  RAY_worker_niceness: 0
