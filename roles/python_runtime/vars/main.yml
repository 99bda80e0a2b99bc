---
__python_runtime_gpu: "{{ sublet_host.gpus | length > 0 or sublet_trial.cluster is none }}"
__python_runtime_ours: "{{ sublet_host.store }}/environments/{{ __python_runtime_lock.folder }}"
__python_runtime_differences: >-
  {{ __python_runtime_lock.versions | dict2items
     | reject('in', __python_runtime_existing.found.versions | default({}) | dict2items) }}
__python_runtime_adopted: "{{ sublet_host.environment is not none and __python_runtime_differences | length == 0 }}"
__python_runtime_prefix: "{{ sublet_host.environment if __python_runtime_adopted else __python_runtime_ours }}"
__python_runtime_record: "{{ sublet_host.store }}/runtimes/{{ sublet_trial.runtime_key }}.json"
__python_runtime_demands: "{{ {'SUBLET_NEEDS_CUDA': '1'} if __python_runtime_lock.cuda else {} }}"
