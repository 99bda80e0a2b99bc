---
- name: Load the host and the trial
  ansible.builtin.import_role:
    name: sublet
  vars:
    __sublet_needs: [lease]

- name: Work out the size that /dev/shm needs
  sublet_shm:
    object_store: "{{ sublet_trial.settings.object_store }}"
    waive: "{{ sublet_trial.waive }}"
  register: __shared_memory_plan
  when: sublet_trial.takes_part

- name: Grow /dev/shm
  when: sublet_trial.takes_part and __shared_memory_plan.wanted != __shared_memory_plan.size
  block:
    - name: Record the size of /dev/shm
      sublet_record:
        step: shm
        entries:
          - {kind: mount, phase: cleanup, name: /dev/shm, size: "{{ __shared_memory_plan.wanted }}"}

    # The mount module is not in ansible-core, and would also edit fstab.
    - name: Remount /dev/shm  # noqa: command-instead-of-module
      ansible.builtin.command:
        argv: [mount, -o, "remount,size={{ __shared_memory_plan.wanted }}", /dev/shm]
      changed_when: true
