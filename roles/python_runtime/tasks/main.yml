---
- name: Load the host and the trial
  ansible.builtin.import_role:
    name: sublet
  vars:
    __sublet_borrowing: false

- name: Give each node that the engine uses the trial's image
  ansible.builtin.include_tasks: image.yml
  when: sublet_trial.settings.runtime.image is not none

- name: Give each node that the engine uses its environment
  when: sublet_trial.takes_part and sublet_trial.settings.runtime.image is none
  block:
    - name: Read the lock, or resolve one
      sublet_runtime:
        runtime: "{{ sublet_trial.settings.runtime }}"
        machine: "{{ sublet_facts.machine }}"
        gpu: "{{ __python_runtime_gpu }}"
      register: __python_runtime_lock
      throttle: 1

    - name: Look at the existing environment
      sublet_probe:
        script: "{{ lookup('ansible.builtin.file', 'describe.py') }}"
        argument: "{{ sublet_trial.engine.packages }}"
        prefix: "{{ sublet_host.environment }}"
        user: "{{ sublet_host.user }}"
        env: "{{ __python_runtime_demands }}"
      register: __python_runtime_existing
      when: __python_runtime_may_adopt

    - name: Look for an environment that sublet built
      ansible.builtin.stat:
        path: "{{ __python_runtime_ours }}/.sublet-built"
      register: __python_runtime_built
      when: not __python_runtime_adopted

    - name: Build an environment in the store
      ansible.builtin.include_tasks: build.yml
      when: not __python_runtime_adopted and not __python_runtime_built.stat.exists

    - name: Check the environment and record it
      ansible.builtin.import_tasks: record.yml
      when: __python_runtime_adopted or __python_runtime_built.stat.exists or not ansible_check_mode
