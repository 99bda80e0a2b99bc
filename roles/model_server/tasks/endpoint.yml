---
# Only root may read it, since its fingerprint covers the API key.
- name: endpoint | Write down the endpoint and its known answer
  sublet_put:
    dest: "{{ sublet_host.layout.endpoint }}"
    content: "{{ __model_server_endpoint | to_nice_json }}\n"
    mode: "0600"
  register: __model_server_described
