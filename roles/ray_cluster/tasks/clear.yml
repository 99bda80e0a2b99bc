---
- name: clear | Check the new settings while the earlier server still runs
  ansible.builtin.include_role:
    name: model_server
    tasks_from: vet.yml
  when: sublet_host.is_head and sublet_facts.server == 'active'

- name: clear | Keep the deadline near if the residents are down already
  ansible.builtin.import_role:
    name: lease
    tasks_from: fuse.yml
  when: "'quiet' in sublet_facts.loan.steps or 'serve' in sublet_facts.loan.steps"

- name: clear | Stop our stale nodes, and any server on them
  sublet_undo:
    step: [ray, serve]
    phases: [stop]
  when: "'ray' in sublet_facts.loan.steps"

- name: clear | Record the cluster's files
  sublet_record:
    step: ray
    entries:
      - kind: shared-memory
        phase: cleanup
        name: remove our files from /dev/shm
        uid: "{{ sublet_facts.user.uid }}"
        gid: "{{ sublet_facts.loan_gid }}"
      - kind: path
        phase: cleanup
        name: "{{ sublet_host.layout.work }}"
        owner: "{{ sublet_facts.user.uid }}"
        group: "{{ sublet_facts.loan_gid }}"
      - {kind: path, phase: cleanup, name: "{{ sublet_host.layout.ray_token }}"}
      - {kind: path, phase: cleanup, name: "{{ __ray_cluster_scripts[0].dest }}"}
      - {kind: path, phase: cleanup, name: "{{ __ray_cluster_scripts[1].dest }}"}

- name: clear | Make the serving user's folders
  ansible.builtin.file:
    path: "{{ item.path }}"
    state: directory
    owner: "{{ item.owner }}"
    mode: "{{ item.mode }}"
  loop:
    - {path: "{{ sublet_host.layout.work }}", owner: "{{ sublet_host.user }}", mode: "0700"}
    - {path: "{{ sublet_trial.cache | dirname }}", owner: root, mode: "0755"}
    - {path: "{{ sublet_trial.cache }}", owner: "{{ sublet_host.user }}", mode: "0700"}
