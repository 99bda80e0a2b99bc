---
- name: endpoint | Write down the endpoint and its known answer
  ansible.builtin.copy:
    dest: "{{ sublet_host.layout.endpoint }}"
    content: "{{ __model_server_run.endpoint | combine({'log': __model_server_log}) | to_nice_json }}\n"
    mode: "0644"
  register: __model_server_described
