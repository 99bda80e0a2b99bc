---
- name: audit | Remove the environments and caches that we keep
  sublet_purge:
    store: "{{ sublet_host.store }}"
  register: __lease_purged
  when: purge_store | default(false) | bool

- name: audit | Compare the node with its starting state
  sublet_audit:
    store: "{{ sublet_host.store }}"
    declared: "{{ sublet_host.residents }}"
  register: __lease_audited

- name: audit | Show the differences
  ansible.builtin.debug:
    var: __lease_audited.differences | map('dict2items') | map('rejectattr', 'value', 'none') | map('items2dict')
  when: __lease_audited.differences | length > 0
