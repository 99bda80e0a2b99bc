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

- name: process | Start it
  ansible.builtin.import_role:
    name: sublet
    tasks_from: service.yml
  vars:
    __sublet_service:
      step: serve
      unit: "{{ __model_server_process.unit }}"
      description: "{{ sublet_trial.engine.title }}"
      script: "{{ __model_server_process.script }}"
      log: "{{ __model_server_logs }}/{{ __model_server_process.name }}.log"
      beside: "{{ __model_server_room.hardware | default(none) }}"
      peers: "{{ __model_server_process.peers }}"
