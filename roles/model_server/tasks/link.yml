---
- name: link | Record the folder of links
  sublet_record:
    step: serve
    entries:
      - {kind: path, phase: cleanup, name: "{{ sublet_host.layout.companions }}"}

- name: link | Make it
  ansible.builtin.file:
    path: "{{ sublet_host.layout.companions }}"
    state: directory
    mode: "0755"

- name: link | Link each to one path on every node
  ansible.builtin.file:
    src: "{{ sublet_facts.checkpoints[item.value].path }}"
    dest: "{{ item.key }}"
    state: link
    follow: false
  loop: "{{ __model_server_run.links | dict2items }}"
