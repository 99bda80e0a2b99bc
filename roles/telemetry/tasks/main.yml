---
- name: Inspect the node
  ansible.builtin.import_role:
    name: sublet
    tasks_from: inspect.yml

- name: Record the sampler and its unit
  sublet_record:
    step: telemetry
    entries:
      - {kind: path, phase: cleanup, name: "{{ __telemetry_program }}"}
      - {kind: path, phase: cleanup, name: "{{ __telemetry_unit_file }}"}
      - {kind: unit, phase: stop, name: "{{ sublet_host.layout.telemetry_unit }}", state: stopped}

- name: Start the sampler
  when: sublet_facts.loan is not none
  block:
    - name: Install the sampler
      ansible.builtin.copy:
        src: sample.py
        dest: "{{ __telemetry_program }}"
        mode: "0644"

    # Under SELinux, systemd may append only to a log, and only to one that exists.
    - name: Make the file for its samples
      ansible.builtin.file:
        path: "{{ __telemetry_samples }}"
        state: touch
        access_time: preserve
        modification_time: preserve
        setype: var_log_t
        mode: "0644"

    - name: Write its unit
      ansible.builtin.template:
        src: sublet-telemetry.service.j2
        dest: "{{ __telemetry_unit_file }}"
        mode: "0644"

    - name: Start its unit
      ansible.builtin.systemd_service:
        name: "{{ sublet_host.layout.telemetry_unit }}"
        state: started
      when: not ansible_check_mode

- name: Compare the node's clock with the controller's
  sublet_clock:
  register: __telemetry_clock
