---
- name: wait | Take up a changed known answer
  ansible.builtin.import_tasks: endpoint.yml
  when: __model_server_state in ['serving', 'starting']

- name: wait | Wait for the server
  block:
    # In short calls, so that progress shows and an interrupt leaves nothing waiting on the node.
    # The known answer warms the server, so the cold request must come before it.
    - name: wait | Wait for the server to listen, and time its first request
      sublet_launch:
        seconds: "{{ __model_server_poll_seconds }}"
        limit: "{{ sublet_trial.start_seconds }}"
        script: "{{ __model_server_script }}"
        trial: "{{ sublet_trial.settings }}"
        output_tokens: "{{ model_server_cold_tokens }}"
      register: __model_server_heard
      until: __model_server_heard is failed or __model_server_heard.listening
      retries: "{{ sublet_trial.start_seconds // __model_server_poll_seconds + 2 }}"
      delay: 0
      when: model_server_run == 'serve' and not ansible_check_mode

    - name: wait | Wait for the known answer
      sublet_server:
        action: wait
        seconds: "{{ __model_server_poll_seconds }}"
        limit: "{{ sublet_trial.start_seconds }}"
        proof: {store: "{{ sublet_host.store }}", key: "{{ __model_server_run.basis }}"}
        deep: "{{ deep | default(false) }}"
      register: __model_server_ready
      until: __model_server_ready is failed or __model_server_ready.answer is not none
      retries: "{{ sublet_trial.start_seconds // __model_server_poll_seconds + 2 }}"
      delay: 0
      when: __model_server_state != 'serving' or __model_server_described is changed
  always:
    # The cause may be one that no fingerprint covers, such as a switch.
    - name: wait | Have the next bringup repeat every check
      sublet_proved:
        store: "{{ sublet_host.store }}"
        state: doubted
      when: __model_server_heard is failed or __model_server_ready | default({}) is failed

    - name: wait | Check the server's processes
      sublet_server:
        action: deaths
        served: "{{ __model_server_endpoint }}"
        node: "{{ item }}"
      delegate_to: "{{ item }}"
      loop: "{{ __model_server_run.processes | map(attribute='node') | unique | difference([inventory_hostname]) }}"
      when: __model_server_heard is failed or __model_server_ready | default({}) is failed

    - name: wait | Copy what it has logged to the run directory, for the next plan and for a report
      sublet_collect:
        loan: "{{ sublet_facts.loan }}"
      when: __model_server_state != 'serving'

- name: wait | Show the answer
  ansible.builtin.debug:
    var: __model_server_answered.answer
