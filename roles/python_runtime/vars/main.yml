---
__python_runtime_gpu: "{{ sublet_host.gpus | length > 0 or sublet_trial.cluster is none }}"
__python_runtime_image: "{{ __python_runtime_held.image | default(none) }}"
__python_runtime_lacking: >-
  {{ dict(ansible_play_hosts | zip(ansible_play_hosts | map('extract', hostvars, '__python_runtime_sought'))) | dict2items
     | selectattr('value.image', 'defined') | rejectattr('value.image.id') | map(attribute='key') | list }}
__python_runtime_ours: >-
  {{ __python_runtime_held.path if __python_runtime_image
     else sublet_host.store ~ '/environments/' ~ __python_runtime_lock.folder }}
__python_runtime_differences: >-
  {{ __python_runtime_lock.versions | dict2items
     | reject('in', __python_runtime_existing.found.versions | default({}) | dict2items) }}
__python_runtime_may_adopt: "{{ sublet_host.environment is not none and sublet_trial.is_adoptable }}"
__python_runtime_adopted: "{{ __python_runtime_may_adopt and __python_runtime_differences | length == 0 }}"
__python_runtime_prefix: "{{ sublet_host.environment if __python_runtime_adopted else __python_runtime_ours }}"
__python_runtime_record: "{{ sublet_host.store }}/runtimes/{{ sublet_trial.runtime_key }}.json"
__python_runtime_demands: "{{ {'SUBLET_NEEDS_CUDA': '1'} if __python_runtime_lock.cuda else {} }}"
__python_runtime_found: "{{ (__python_runtime_existing if __python_runtime_adopted else __python_runtime_new).found }}"
# An engine takes a while to import, so the record remembers which commands its parser has accepted.
__python_runtime_wanted: >-
  {{ __python_runtime_found | combine({'image': __python_runtime_image} if __python_runtime_image else {},
     {'format': 1, 'path': __python_runtime_prefix, 'adopted': __python_runtime_adopted,
      'accepted': sublet_trial.engine.digest if sublet_host.is_head else none}) }}
