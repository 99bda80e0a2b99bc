---
- name: wait | Take up a changed known answer
  ansible.builtin.import_tasks: endpoint.yml
  when: __model_server_state in ['serving', 'starting']

# In short calls, so that progress shows and an interrupt leaves nothing waiting on the node.
- name: wait | Wait for the known answer
  sublet_server:
    action: wait
    seconds: "{{ __model_server_poll_seconds }}"
    limit: "{{ sublet_trial.start_seconds }}"
  register: __model_server_ready
  until: __model_server_ready is failed or __model_server_ready.answer is not none
  retries: "{{ sublet_trial.start_seconds // __model_server_poll_seconds + 2 }}"
  delay: 0

- name: wait | Show the answer
  ansible.builtin.debug:
    var: __model_server_ready.answer
