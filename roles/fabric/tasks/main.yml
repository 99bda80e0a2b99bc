---
# Each node's interfaces are set in step 6. This step proves that workers have them and can use them,
# and keeps a server on Ray from overwriting them with the head's.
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
    waive: "{{ sublet_trial.waive }}"
  register: __fabric_reached
  when: sublet_trial.members[inventory_hostname].port is not none and sublet_trial.members | length > 1

# A running server holds the GPUs, and is proof enough.
- name: Check that workers have their settings, and can use them
  ansible.builtin.include_tasks: prove.yml
  when: sublet_trial.takes_part and not sublet_trial.server_running

- name: Pin each node's own settings
  when: sublet_trial.cluster is not none and sublet_host.is_head
  block:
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
