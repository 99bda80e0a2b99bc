---
# `invoke trial.bringup` runs this beside its steps, for as long as it lives.
- name: Renew a live bringup's hold on the nodes
  hosts: all
  become: true
  # Modules unpack themselves into a temporary folder, and the disk may be full.
  environment: {TMPDIR: /run}
  tasks:
    - name: Renew the deadline
      sublet_deadline:
        action: renew
        loan: "{{ loan }}"
      when: state == 'renewed'

    - name: Tell the head whether the bringup is still under way
      sublet_claim:
        bringup: "{{ bringup }}"
        state: "{{ state }}"
      when: inventory_hostname in groups.head
