---
- name: report | Run each resident's check
  sublet_health:
    declared: "{{ sublet_host.residents }}"
    loan: "{{ sublet_facts.loan or sublet_facts.last_loan }}"
    reported: "{{ __residents_reported | default([]) }}"
  register: residents_health

- name: report | Show the residents' health
  ansible.builtin.debug:
    var: residents_health.residents | items2dict(key_name='name', value_name='state')
  when: sublet_host.residents | length > 0
