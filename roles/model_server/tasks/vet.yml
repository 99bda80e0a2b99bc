---
# On the head, before a running server is stopped: a slip in the next one's settings must not cost it.
- name: vet | Check the flags, unless the runtime step has
  ansible.builtin.import_role:
    name: python_runtime
    tasks_from: flags.yml
  vars:
    __python_runtime_parser: "{{ sublet_trial.runtime }}"
  when: sublet_trial.runtime.accepted | default(none) != sublet_trial.engine.digest

- name: vet | Have the engine judge the trial against the staged weights
  sublet_validate:

- name: vet | See that a new port is free
  sublet_check:
    check: {port_closed: "{{ sublet_trial.serve.endpoint.port }}"}
    within: 0
    id: port-in-use
    fix: Set another port under serve in the trial.
    waive: "{{ sublet_trial.waive }}"
  when: sublet_facts.endpoint is not none and sublet_facts.endpoint.port != sublet_trial.serve.endpoint.port
