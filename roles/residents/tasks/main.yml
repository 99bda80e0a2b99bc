---
- name: Load the host and the trial
  ansible.builtin.import_role:
    name: sublet
  vars:
    __sublet_needs: [lease]

- name: Read the runtime and the weights ahead, while the residents still run
  sublet_warm_up:
    seconds: "{{ residents_read_ahead | int }}"
  register: __residents_warmed
  when:
    - sublet_trial.gpus | length > 0
    - not (sublet_trial.server_running or 'quiet' in sublet_facts.loan.steps or ansible_check_mode)

- name: Start the server, as far as it gets without a GPU
  ansible.builtin.include_role: {name: model_server, tasks_from: early.yml}
  when:
    - serve_follows | default(false) and sublet_trial.early_imports | length > 0
    - __residents_roomy | length > 0 and __residents_roomy is all

- name: Stop the residents
  ansible.builtin.import_tasks: stop.yml
  vars:
    __residents_step: quiet
  when: sublet_trial.placement.residents_in_the_way

- name: Wait until the driver shows the trial's share of each GPU as free
  sublet_check:
    check: {gpus_free: "{{ sublet_trial.gpus }}", share: "{{ sublet_trial.gpu_share }}"}
    within: "{{ 10 if 'gpu-busy' in sublet_trial.waive else residents_gpu_timeout }}"
    id: gpu-busy
    waive: "{{ sublet_trial.waive }}"
    fix: Add its service to sublet_residents, or ask its owner; sublet never kills what it was not told of.
  when:
    - sublet_trial.gpus | length > 0
    - not sublet_trial.server_running
    - not (ansible_check_mode and __residents_running.units | length > 0)
