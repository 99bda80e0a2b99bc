---
- name: record | Run our environment as the serving user
  sublet_probe:
    script: "{{ (__python_runtime_image and sublet_trial.engine.describe_image) or lookup('ansible.builtin.file', 'describe.py') }}"
    argument: "{{ sublet_trial.engine.packages }}"
    prefix: "{{ __python_runtime_prefix }}"
    user: "{{ sublet_host.user }}"
    env: "{{ {'SUBLET_IN_IMAGE': '1'} if __python_runtime_image else __python_runtime_demands }}"
    image: "{{ __python_runtime_image }}"
    gpus: "{{ sublet_host.gpus }}"
    id: runtime-failed
    fix: >-
      {{ 'Use an image in which any user can run sh and the server, and for vLLM python3. See that it can be given a GPU.'
         if __python_runtime_image
         else 'Delete ' ~ __python_runtime_ours ~ ' on the node, then run invoke trial.runtime again.' }}
  register: __python_runtime_new
  when: not __python_runtime_adopted

- name: record | See that the trial's diffs apply
  sublet_diffs:
    state: checked
    diffs: "{{ sublet_trial.diffs }}"
    runtime: "{{ __python_runtime_wanted }}"
    user: "{{ sublet_host.user }}"
    env: "{{ __python_runtime_wanted.variables | default({}) | combine(sublet_trial.variables) }}"
  when: sublet_trial.diffs | length > 0 and sublet_trial.gpus | length > 0

- name: record | Check the versions and write them down
  ansible.builtin.include_tasks: accept.yml
  when: sublet_trial.runtime != __python_runtime_wanted
