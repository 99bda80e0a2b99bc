---
# What the node's own system must be told before any unit of ours starts.
# Under SELinux, systemd may append only to a log. Files take the type of their folder; elsewhere this does nothing.
- name: settle | Label the loan's logs as logs
  ansible.builtin.file:
    path: "{{ __ray_cluster_log | dirname }}"
    state: directory
    setype: var_log_t
    mode: "0755"

- name: settle | Look for needrestart
  ansible.builtin.stat:
    path: "{{ __ray_cluster_needrestart | dirname }}"
  register: __ray_cluster_upgrades

- name: settle | Keep it from restarting our units after an upgrade
  when: __ray_cluster_upgrades.stat.exists
  block:
    - name: settle | Record the exception
      sublet_record:
        step: lease
        entries:
          - {kind: path, phase: cleanup, name: "{{ __ray_cluster_needrestart }}"}

    - name: settle | Write the exception
      ansible.builtin.copy:
        src: needrestart.conf
        dest: "{{ __ray_cluster_needrestart }}"
        mode: "0644"
