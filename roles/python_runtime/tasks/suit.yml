---
- name: suit | Ask for the release of the C library
  ansible.builtin.command: getconf GNU_LIBC_VERSION
  register: __python_runtime_libc
  check_mode: false
  changed_when: false

- name: suit | Compare the lock with the node
  sublet_runtime:
    runtime: "{{ sublet_trial.settings.runtime }}"
    machine: "{{ sublet_facts.machine }}"
    gpu: "{{ __python_runtime_gpu }}"
    glibc: "{{ __python_runtime_libc.stdout.split() | last }}"
