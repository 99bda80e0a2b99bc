---
# For a launch without Ray. The environment is written last, so it shows that all of this has been done.
- name: alone | See whether the node has this trial's environment
  ansible.builtin.template:
    src: env.sh.j2
    dest: "{{ sublet_host.layout.environment }}"
    mode: "0644"
  check_mode: true
  diff: false
  register: __ray_cluster_other
  when: sublet_trial.takes_part

- name: alone | Replace what an earlier trial of this loan left
  when: __ray_cluster_any_differs or __ray_cluster_any_runs
  block:
    # The nodes' watches on each other go with it.
    - name: alone | Stop our Ray and any server, and make the serving user's folders
      ansible.builtin.import_tasks: clear.yml

    - name: alone | Let the other nodes see that this one is on loan
      ansible.builtin.include_tasks: beacon.yml
      when: sublet_trial.beacon is not none and sublet_facts.address is not none and not ansible_check_mode

    - name: alone | Write the environment
      ansible.builtin.template:
        src: env.sh.j2
        dest: "{{ sublet_host.layout.environment }}"
        mode: "0644"
      when: sublet_trial.takes_part
