---
# Starts one of our scripts as a unit. __sublet_service has its step, unit, description, script and log,
# and may have last_words: other files whose ends are copied to the log when it stops; beside:
# a result of sublet_hardware, so that the unit leaves others their RAM; peers: all that it may talk with;
# and container: a result of sublet_container.
- name: service | Record the unit
  sublet_record:
    step: "{{ __sublet_service.step }}"
    entries:
      - {kind: path, phase: cleanup, name: "/run/systemd/system/{{ __sublet_service.unit }}"}
      - {kind: unit, phase: stop, name: "{{ __sublet_service.unit }}", state: stopped}

- name: service | Make a log that the operator can follow without sudo
  ansible.builtin.file:
    path: "{{ __sublet_service.log }}"
    state: touch
    owner: "{{ sublet_facts.login }}"
    mode: "0600"

- name: service | Write the unit
  ansible.builtin.template:
    src: unit.service.j2
    dest: /run/systemd/system/{{ __sublet_service.unit }}
    mode: "0644"

# systemd reads a unit that is not running when it is asked for. A reload would cost some containers their GPUs.
- name: service | Start the unit
  ansible.builtin.systemd_service:
    name: "{{ __sublet_service.unit }}"
    state: started
  when: not ansible_check_mode
