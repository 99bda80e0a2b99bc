---
# With no Ray to watch, a node whose residents an earlier trial stopped would stay quiet after the head had left.
- name: beacon | Listen on the head
  when: sublet_host.is_head
  block:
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

- name: beacon | Watch it from the others
  when: not sublet_host.is_head
  vars:
    __ray_cluster_head:
      tcp: "{{ sublet_trial.members[sublet_host.head].address }}:{{ __ray_cluster_beacon_port }}"
  block:
    # A broken fabric is one reason to run on the head alone, so it must not end the loan.
    - name: beacon | See whether this node reaches it
      sublet_check:
        check: "{{ __ray_cluster_head }}"
        within: 5
        id: fabric-unreachable
        fix: Nothing; this node is held until teardown or the end of the lease.
      register: __ray_cluster_reached
      failed_when: false

    - name: beacon | Give the node back if the head is gone for good
      sublet_watch:
        step: ray
        event: peer-lost
        grace: "{{ sublet_host.grace }}"
        watches: {the head: "{{ __ray_cluster_head }}"}
      when: __ray_cluster_reached.findings is not defined
