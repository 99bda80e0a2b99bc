---
# Takes -e '{"bench": {"concurrency": 8}}' and -e label=TEXT. It needs no trial file.
- name: Measure the server
  hosts: all
  become: true
  any_errors_fatal: true
  pre_tasks:
    - name: See that the server answers, and has room for these requests
      sublet_bench:
        settings: "{{ bench | default({}) }}"
        only_check: true
      register: bench_checked
      when: inventory_hostname in groups.head and not ansible_check_mode
  roles: [telemetry]
  tasks:
    - name: Measure, and keep what there is even if that fails
      block:
        - name: Restart the lease timer
          ansible.builtin.include_role: {name: lease, tasks_from: rearm.yml}
          when: sublet_facts.guard.needs_arming

        - name: Note the hardware
          sublet_hardware:
            interface: "{{ sublet_host.fabric_interface }}"
          register: bench_measured

        - name: Send the requests
          sublet_bench:
            settings: "{{ bench | default({}) }}"
            label: "{{ label | default('') }}"
            launch: "{{ bench_checked.launch }}"
            clock: __telemetry_clock
            measured: bench_measured
          when: sublet_host.is_head and not ansible_check_mode
      always:
        - name: End the telemetry
          ansible.builtin.import_role: {name: telemetry, tasks_from: finish.yml}
