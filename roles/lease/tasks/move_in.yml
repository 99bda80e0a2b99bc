---
- name: move_in | Note what is here already, and find numbers that nothing uses
  sublet_look_around:
    store: "{{ sublet_host.store }}"
  register: __lease_free
  when: sublet_facts.loan is none or sublet_facts.loan_gid is none or sublet_facts.user is none

- name: move_in | Record the serving user, and the loan's group and folder
  sublet_record:
    step: lease
    entries: "{{ ([__lease_user_entry] if __lease_own_user else []) + __lease_other_entries }}"
  vars:
    __lease_own_user: "{{ sublet_facts.user is none or sublet_facts.user.ours }}"
    __lease_user_entry:
      kind: command
      phase: cleanup
      name: remove the user {{ sublet_host.user }}
      argv: [userdel, "{{ sublet_host.user }}"]
      succeeds_with: [0, 6]  # 6: there is no such user
    __lease_other_entries:
      - kind: command
        phase: cleanup
        name: remove the group {{ sublet_host.layout.group }}
        argv: [groupdel, "{{ sublet_host.layout.group }}"]
        succeeds_with: [0, 6]
      - {kind: path, phase: cleanup, name: "{{ sublet_host.layout.run }}"}

- name: move_in | Make the loan's group
  ansible.builtin.group:
    name: "{{ sublet_host.layout.group }}"
    gid: "{{ __lease_free.gid }}"
    system: true
  when: sublet_facts.loan_gid is none

- name: move_in | Make the serving user
  ansible.builtin.user:
    name: "{{ sublet_host.user }}"
    comment: "{{ sublet_host.layout.user_comment }}"
    uid: "{{ __lease_free.uid }}"
    system: true
    create_home: false
    home: /nonexistent
    shell: /usr/sbin/nologin
  when: sublet_facts.user is none

- name: move_in | Make the loan's folders
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    mode: "0755"
  loop:
    - "{{ sublet_host.layout.run }}"
    - "{{ sublet_host.layout.logs }}/{{ __lease_loan.id }}"

- name: move_in | Keep the resolved settings beside the logs
  ansible.builtin.import_tasks: settings.yml
