---
- name: accept | Check that the environment is the locked one
  sublet_refuse:
    findings:
      - id: runtime-failed
        message: >-
          {{ __python_runtime_prefix }} is not the environment that was locked: it has
          {{ __python_runtime_found.versions.items() | map('join', ' ') | join(', ') }}
        fix: Delete that folder on the node, then run invoke trial.runtime again.
  when: __python_runtime_found.versions | combine(__python_runtime_lock.versions) != __python_runtime_found.versions

- name: accept | Check the trial's flags
  ansible.builtin.import_tasks: flags.yml
  vars:
    __python_runtime_parser: "{{ __python_runtime_wanted }}"
  when: sublet_host.is_head

- name: accept | Make the folder for records
  ansible.builtin.file:
    path: "{{ __python_runtime_record | dirname }}"
    state: directory
    mode: "0755"

- name: accept | Write down which environment serves this runtime
  ansible.builtin.copy:
    dest: "{{ __python_runtime_record }}"
    content: "{{ __python_runtime_wanted | to_nice_json }}\n"
    mode: "0644"
