---
- name: prove | Read the settings back from a worker on each node
  sublet_probe:
    script: "{{ lookup('ansible.builtin.file', 'read_back.py') }}"
    argument: "{{ sublet_trial.members }}"
    user: "{{ sublet_host.user }}"
    id: fabric-mismatch
    fix: Run invoke trial.ray, then this step again.
  register: __fabric_workers

- name: prove | Refuse a node on which Ray kills workers for want of RAM
  sublet_refuse:
    findings:
      - id: ram-short
        node: "{{ item.key }}"
        message: "{{ item.value }}"
        fix: Have memory freed on the node, or raise RAY_memory_usage_threshold in sublet_env.
  loop: "{{ __fabric_workers.found.killed | dict2items }}"

- name: prove | Refuse a worker with other settings
  sublet_refuse:
    findings:
      - id: fabric-mismatch
        node: "{{ item.key }}"
        message: "{{ item.value }}"
        fix: Run invoke trial.ray, which restarts a cluster whose settings have changed.
  loop: "{{ __fabric_workers.found.differences | dict2items }}"

- name: prove | Try the placement, run a collective, and time the links
  sublet_prove:
    script: prove.py
    request: "{{ sublet_trial.proofs.fabric | combine({'deadline': fabric_timeout | int}) }}"
    id: fabric-collective
  when: sublet_trial.proofs.fabric is not none and not ansible_check_mode

- name: prove | Rehearse on the GPUs, if they have room beside the residents
  ansible.builtin.import_tasks: rehearse.yml
  when: sublet_trial.proofs.rehearsal is not none and not ansible_check_mode
