---
- name: process | Record its script
  sublet_record:
    step: serve
    entries:
      - {kind: path, phase: cleanup, name: "{{ __model_server_process.script }}"}

- name: process | Write its script
  ansible.builtin.template:
    src: serve.sh.j2
    dest: "{{ __model_server_process.script }}"
    mode: "0644"

- name: process | Write a copy that is held
  ansible.builtin.template:
    src: serve.sh.j2
    dest: "{{ __model_server_held_script }}"
    mode: "0644"
  vars:
    __model_server_holder:
      - python
      - "{{ __model_server_held_in }}/hold.py"
      - "{{ sublet_host.layout.hold }}"
      - "{{ sublet_trial.early_imports | join(',') }}"
  when: __model_server_holding | default(false)

- name: process | Arrange its container
  sublet_container:
    step: serve
    unit: "{{ __model_server_process.unit }}"
    script: "{{ __model_server_process.script }}"
    wanted: "{{ sublet_trial.container | combine(__model_server_limits) }}"
  vars:
    __model_server_limits:
      peers: "{{ __model_server_process.peers }}"
      memory: "{{ __model_server_ram.ram - __model_server_ram.ram_of_others if __model_server_ram else none }}"
  register: __model_server_container
  when: sublet_trial.container is not none

- name: process | Start it
  ansible.builtin.import_role:
    name: sublet
    tasks_from: service.yml
  vars:
    __sublet_service:
      step: serve
      unit: "{{ __model_server_process.unit }}"
      description: "{{ sublet_trial.engine.title }}"
      script: "{{ __model_server_held_script if __model_server_holding | default(false) else __model_server_process.script }}"
      log: "{{ __model_server_logs }}/{{ __model_server_process.name }}.log"
      beside: "{{ __model_server_ram }}"
      container: "{{ none if __model_server_container is skipped else __model_server_container }}"
      peers: "{{ __model_server_process.peers }}"
