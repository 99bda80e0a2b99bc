---
- name: verdict | Check the residents
  ansible.builtin.import_role:
    name: residents
    tasks_from: report.yml
  vars:
    __residents_reported: "{{ __lease_restored.reported }}"

- name: verdict | Report what is not as it was found
  sublet_refuse:
    findings: "{{ __lease_problems }}"
  vars:
    __lease_undone: "{{ __lease_restored.problems + __lease_released.problems | default([]) }}"
    # An audit finds each residue again, and knows more about it.
    __lease_problems: >-
      {{ (__lease_undone if __lease_audited is undefined else __lease_undone | rejectattr('id', 'eq', 'residue')
          + __lease_purged.problems | default([]) + __lease_audited.problems) + residents_health.problems }}
  when: __lease_problems | length > 0
