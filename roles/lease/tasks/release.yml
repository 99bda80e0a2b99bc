---
- name: release | Collect the logs, then let go whether or not that worked
  block:
    - name: release | Inspect the node
      ansible.builtin.import_role:
        name: sublet
        tasks_from: inspect.yml

    # Nobody has collected those of a loan that the node ended by itself.
    - name: release | Copy logs and backups to the run directory
      sublet_collect:
        loan: "{{ sublet_facts.loan or sublet_facts.last_loan }}"
      when: >-
        __lease_restored.loan is not none
        or (sublet_facts.loan is none and sublet_facts.last_loan is not none and not sublet_facts.last_loan.by_operator)
  always:
    - name: release | Undo the rest and close the ledger
      sublet_undo:
        phases: [cleanup, release]
        loan: "{{ __lease_restored.loan }}"
        carry_on: true
      register: __lease_released
      when: __lease_restored.loan is not none
