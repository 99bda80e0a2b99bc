---
# Takes -e weights=delete. A node that is lent refuses, and does not hold up the others.
- name: Remove sublet from the nodes
  hosts: all
  become: true
  tasks:
    - name: Check the inventory before any node is touched
      ansible.builtin.import_role: {name: sublet, tasks_from: host.yml}
      any_errors_fatal: true

    - name: Remove its environments, caches, records and logs
      sublet_remove:
        store: "{{ sublet_host.store }}"
        with_weights: "{{ weights | default('keep') == 'delete' }}"
        plan: "{{ plan | default(false) }}"
      register: remove_done

    - name: Name what was left
      sublet_refuse:
        findings: "{{ remove_done.findings }}"
      when: remove_done.findings | length > 0
