---
# With no Ray to watch, a node whose residents are stopped would stay quiet after another had left.
- name: beacon | Record the script
  sublet_record:
    step: ray
    entries:
      - {kind: path, phase: cleanup, name: "{{ __ray_cluster_beacon }}"}

- name: beacon | Write the script
  ansible.builtin.template:
    src: beacon.sh.j2
    dest: "{{ __ray_cluster_beacon }}"
    mode: "0644"

- name: beacon | Start it
  ansible.builtin.import_role:
    name: sublet
    tasks_from: service.yml
  vars:
    __sublet_service:
      step: ray
      unit: "{{ sublet_host.layout.beacon_unit }}"
      description: Beacon
      script: "{{ __ray_cluster_beacon }}"
      log: "{{ __ray_cluster_log }}"
