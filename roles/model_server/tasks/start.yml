---
- name: start | Stop an earlier server, and wait for its workers to leave the GPUs
  sublet_undo:
    step: serve
    carry_on: true
  register: __model_server_cleared
  when: "'serve' in sublet_facts.loan.steps"

# Workers live in Ray's units, so that is the only way to end one that is stuck.
- name: start | Restart Ray if a worker did not leave
  ansible.builtin.include_role:
    name: ray_cluster
    tasks_from: "{{ __model_server_part }}"
  loop: [start.yml, watch.yml]
  loop_control: {loop_var: __model_server_part}
  when: __model_server_stuck and sublet_trial.cluster is not none

- name: start | Record the link to the weights, and on the head the server's files
  sublet_record:
    step: serve
    entries: "{{ ([__model_server_link] if sublet_trial.gpus else []) + (__model_server_files if sublet_host.is_head else []) }}"
  vars:
    __model_server_link: {kind: path, phase: cleanup, name: "{{ sublet_host.layout.model }}"}
    __model_server_files:
      - {kind: path, phase: cleanup, name: "{{ __model_server_script }}"}
      - {kind: path, phase: stop, name: "{{ sublet_host.layout.api_key }}"}
      - {kind: path, phase: stop, name: "{{ sublet_host.layout.endpoint }}"}
  when: sublet_trial.gpus | length > 0 or sublet_host.is_head

- name: start | Prepare each GPU node
  when: sublet_trial.gpus | length > 0
  block:
    # Workers are given the head's path, and stores can differ. The file module would expand a $ in the folder's name.
    - name: start | Link the weights to one path on every node
      ansible.builtin.command:
        argv: [ln, -sfT, --, "{{ sublet_trial.checkpoint.path }}", "{{ sublet_host.layout.model }}"]
        expand_argument_vars: false
      changed_when: true

    - name: start | See that the serving user can read them there
      sublet_readable:
        record: "{{ sublet_host.store }}/checkpoints/{{ sublet_trial.checkpoint_key }}.json"
        path: "{{ sublet_host.layout.model }}"
        user: "{{ sublet_host.user }}"
        waive: "{{ sublet_trial.waive }}"
      when: not ansible_check_mode

- name: start | Link the other models that the flags name
  ansible.builtin.include_tasks: link.yml
  when: sublet_trial.gpus | length > 0 and __model_server_run.links | length > 0 and not ansible_check_mode

- name: start | Give the GPU nodes the launch's files, such as a chat template or tuned MoE configurations
  when: sublet_trial.gpus | length > 0 and __model_server_run.files | length > 0
  block:
    - name: start | Record their folders
      sublet_record:
        step: serve
        entries:
          - {kind: path, phase: stop, name: "{{ item }}"}
      loop: "{{ __model_server_run.files | map('dirname') | unique }}"

    - name: start | Copy them
      sublet_put:
        src: "{{ item.value }}"
        dest: "{{ item.key }}"
        mode: "0644"
      loop: "{{ __model_server_run.files | dict2items }}"

- name: start | Take the GPUs and the port
  ansible.builtin.include_tasks: take.yml
  when: not __model_server_holding | default(false)

- name: start | Make ready to hold the server
  ansible.builtin.include_tasks: hold.yml
  when: __model_server_holding | default(false) and __model_server_own | length > 0

- name: start | Describe the server on the head
  when: sublet_host.is_head
  block:
    - name: start | Write the API key
      sublet_put:
        src: "{{ sublet_trial.settings.api_key_file }}"
        dest: "{{ sublet_host.layout.api_key }}"
        owner: "{{ sublet_host.user }}"
        mode: "0600"
      when: __model_server_run.endpoint.has_key

    - name: start | Say which settings the server has, before it can be running
      ansible.builtin.import_tasks: endpoint.yml

# With Ray, the workers and their limit are in Ray's units.
- name: start | Measure the RAM that others will go on using
  sublet_hardware:
    interface: "{{ sublet_host.fabric_interface }}"
    residents: "{{ sublet_host.residents }}"
    gpus: "{{ sublet_trial.gpus }}"
  register: __model_server_room
  when: sublet_trial.cluster is none and __model_server_own | length > 0 and 'ram-short' not in sublet_trial.waive

- name: start | Start this node's processes
  ansible.builtin.include_tasks: process.yml
  loop: "{{ __model_server_own }}"
  loop_control: {loop_var: __model_server_process, label: "{{ __model_server_process.title }}"}

- name: start | Copy the scripts to the run directory
  sublet_collect:
    loan: "{{ sublet_facts.loan }}"
