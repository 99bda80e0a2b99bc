---
- name: verdict | Check the residents
  ansible.builtin.import_role:
    name: residents
    tasks_from: report.yml
  vars:
    __residents_reported: "{{ __lease_restored.reported }}"

- name: verdict | Look at what is still lent
  ansible.builtin.import_tasks: look.yml

- name: verdict | Check that all is as it was found
  sublet_refuse:
    findings: "{{ __lease_findings }}"
  vars:
    __lease_undone: "{{ __lease_restored.findings + __lease_released.findings | default([]) }}"
    # Of a loan that is ending, the undo has said what is stuck.
    __lease_unguarded: "{{ __lease_guard.findings if __lease_restored.loan and __lease_released is undefined else [] }}"
    # An audit finds each residue again, and knows more about it.
    __lease_findings: >-
      {{ (__lease_undone if __lease_audited is undefined else __lease_undone | rejectattr('id', 'eq', 'residue')
          + __lease_purged.findings | default([]) + __lease_audited.findings) + residents_health.findings
          + __lease_unguarded + __lease_members.findings }}
  when: __lease_findings | length > 0
