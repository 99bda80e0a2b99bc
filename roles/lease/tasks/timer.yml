---
# In /etc and not /run: after a reboot, this timer is what ends the loan.
- name: timer | Record the timer and the node's command
  sublet_record:
    step: lease
    entries:
      - {kind: command, phase: release, name: reload systemd, argv: [systemctl, daemon-reload]}
      - {kind: path, phase: release, name: "{{ sublet_host.layout.command }}"}
      - {kind: path, phase: release, name: "{{ __lease_units }}/sublet-lease.service"}
      - {kind: path, phase: release, name: "{{ __lease_units }}/sublet-lease.timer"}
      - {kind: path, phase: release, name: "{{ __lease_units }}/timers.target.wants/sublet-lease.timer"}
      - {kind: unit, phase: release, name: sublet-lease.timer, state: stopped}

- name: timer | Build the node's command
  sublet_node_command:
  register: __lease_command
  run_once: true  # noqa: run-once[task]

- name: timer | Install the node's command
  ansible.builtin.copy:
    src: "{{ __lease_command.path }}"
    dest: "{{ sublet_host.layout.command }}"
    mode: "0755"
  when: sublet_facts.loan is not none or not ansible_check_mode

- name: timer | Write the timer and its service
  ansible.builtin.template:
    src: "{{ item }}.j2"
    dest: "{{ __lease_units }}/{{ item }}"
    mode: "0644"
  loop: [sublet-lease.service, sublet-lease.timer]
  register: __lease_written

- name: timer | Start the timer
  ansible.builtin.systemd_service:
    name: sublet-lease.timer
    state: started
    enabled: true
    daemon_reload: "{{ __lease_written.changed }}"
  when: not (ansible_check_mode and __lease_written.changed)
