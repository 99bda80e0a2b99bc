---
- name: build | Check that the locked packages suit this node
  ansible.builtin.import_tasks: suit.yml

- name: build | Say why the existing environment is not adopted
  ansible.builtin.debug:
    msg: >-
      Building beside {{ sublet_host.environment }}, which
      {{ 'cannot be used: ' ~ __python_runtime_existing.problem if 'problem' in __python_runtime_existing
      else 'has ' ~ __python_runtime_existing.found.versions.items() | map('join', ' ') | join(', ') }};
      the trial needs {{ (__python_runtime_differences | items2dict).items() | map('join', ' ') | join(', ') }}
  when: __python_runtime_may_adopt

- name: build | Say what check mode cannot show
  ansible.builtin.debug:
    msg: would run; not verified ({{ __python_runtime_ours }} is not built)
  changed_when: true
  when: ansible_check_mode

# The controller fetches and the node installs offline, whether or not it has a route out.
- name: build | Fetch, send and install the packages
  when: not ansible_check_mode
  block:
    - name: build | Fetch the locked packages
      sublet_runtime:
        runtime: "{{ sublet_trial.settings.runtime }}"
        machine: "{{ sublet_facts.machine }}"
        gpu: "{{ __python_runtime_gpu }}"
        fetch: true
      register: __python_runtime_bundle
      throttle: 1

    - name: build | Send the packages
      sublet_send:
        files: "{{ __python_runtime_bundle.files }}"
        dest: "{{ __python_runtime_ours }}.packages/files"
        uploader: "{{ sublet_facts.login }}"
        waive: "{{ sublet_trial.waive }}"
        expansion: 5  # the packages, and the environment that they unpack to

    - name: build | Install the packages
      ansible.builtin.script:
        cmd: build-env.sh {{ __python_runtime_ours | quote }}.packages/files {{ __python_runtime_ours | quote }}
        executable: /bin/sh

    - name: build | Remove the packages
      ansible.builtin.file:
        path: "{{ __python_runtime_ours }}.packages"
        state: absent
