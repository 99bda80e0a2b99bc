---
# Each node's interfaces are set in its Ray unit, before Ray starts. This step keeps the server from
# overwriting them with the head's, and proves that workers have them and can use them.
- name: Load the host and the trial
  ansible.builtin.import_role:
    name: sublet
  vars:
    __sublet_needs: [lease, ray]

- name: Connect to every other node
  sublet_reach:
    address: "{{ sublet_facts.address }}"
    interface: "{{ sublet_host.fabric_interface }}"
    members: "{{ sublet_trial.members }}"
    port: "{{ sublet_trial.ray_ports['node-manager-port'] }}"
    waive: "{{ sublet_trial.waive }}"
  when: sublet_trial.engine.uses_ray and sublet_trial.members | length > 1

- name: Pin each node's own settings
  when: sublet_trial.engine.uses_ray and sublet_host.is_head
  block:
    - name: Read the settings back from a worker on each node
      sublet_probe:
        script: "{{ lookup('ansible.builtin.file', 'read_back.py') }}"
        argument: "{{ sublet_trial.members }}"
        user: "{{ sublet_host.user }}"
        id: fabric-mismatch
        fix: Run invoke trial.ray, then this step again.
      register: __fabric_workers

    - name: Refuse a node on which Ray kills workers for want of RAM
      sublet_refuse:
        findings:
          - id: ram-short
            node: "{{ item.key }}"
            message: "{{ item.value }}"
            fix: Have memory freed on the node, or raise RAY_memory_usage_threshold in sublet_env.
      loop: "{{ __fabric_workers.found.killed | dict2items }}"

    - name: Refuse a worker with other settings
      sublet_refuse:
        findings:
          - id: fabric-mismatch
            node: "{{ item.key }}"
            message: "{{ item.value }}"
            fix: Run invoke trial.ray, which restarts a cluster whose settings have changed.
      loop: "{{ __fabric_workers.found.differences | dict2items }}"

    # A running server holds the GPUs, and is proof enough.
    - name: Try the placement, run a collective, and time the links
      sublet_prove:
        script: prove.py
        request: "{{ sublet_trial.proofs.fabric | combine({'deadline': fabric_timeout | int}) }}"
        id: fabric-collective
      when: sublet_trial.proofs.fabric is not none and not (sublet_trial.server_running or ansible_check_mode)

    - name: Rehearse on the GPUs, if they have room beside the residents
      ansible.builtin.import_tasks: rehearse.yml
      when: sublet_trial.proofs.rehearsal is not none and not (sublet_trial.server_running or ansible_check_mode)

    - name: Record the engine's settings folder
      sublet_record:
        step: fabric
        entries:
          - {kind: path, phase: cleanup, name: "{{ sublet_host.layout.engine_config }}"}

    - name: Make the engine's settings folder
      ansible.builtin.file:
        path: "{{ sublet_host.layout.engine_config }}"
        state: directory
        mode: "0755"
      register: __fabric_folder

    - name: List the variables that the server must not copy to other nodes
      ansible.builtin.copy:
        dest: "{{ sublet_trial.engine.node_local_variables_file }}"
        content: "{{ sublet_trial.node_local_variables | to_nice_json }}\n"
        mode: "0644"
      when: not (ansible_check_mode and __fabric_folder.changed)
