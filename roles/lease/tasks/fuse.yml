---
# Only a live `invoke trial.bringup` renews the deadline, so anything else puts the fuse out and uses the full lease.
- name: fuse | Keep the deadline close while residents are down and nothing serves
  sublet_deadline:
    action: fuse
    seconds: "{{ __lease_fuse }}"
  vars:
    __lease_fuse: "{{ sublet_host.fuse if bringup.fuse | default(false) else none }}"
  when: sublet_facts.loan.fuse | default(none) != __lease_fuse
