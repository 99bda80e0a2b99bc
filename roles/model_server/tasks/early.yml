---
# In step 9 of a bringup, so that the server's imports are not part of the residents' downtime. go.yml lets it go on.
- name: early | Start it, held
  ansible.builtin.import_tasks: start.yml
  vars:
    __model_server_holding: true

- name: early | Wait until it has made its imports
  sublet_held:
    processes: "{{ __model_server_own }}"
    logs: "{{ __model_server_logs }}"
  register: __model_server_held
