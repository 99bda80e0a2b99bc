---
# -e weights=archive|delete|keep. It acts on checkpoint_name, or else on the weights of the last loan.
- name: Archive, delete or keep the weights
  hosts: all
  become: true
  any_errors_fatal: true
  # Modules unpack themselves into a temporary folder, and the disk may be full.
  environment: {TMPDIR: /run}
  vars:
    __checkpoint_archives: "{{ groups.all | map('extract', hostvars) | map(attribute='sublet_archive', default='') }}"
    __checkpoint_disposal: "{{ weights | default('archive' if __checkpoint_archives is any else 'keep', true) }}"
  tasks:
    - name: Put the weights away
      ansible.builtin.include_role: {name: checkpoint, tasks_from: put_away.yml}
      when: __checkpoint_disposal != 'keep'
