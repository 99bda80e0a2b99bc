---
- name: image | Read the lock, or resolve one
  sublet_runtime:
    runtime: "{{ sublet_trial.settings.runtime }}"
    machine: "{{ sublet_facts.machine }}"
    gpu: true
  register: __python_runtime_lock
  run_once: true  # noqa: run-once[task]

- name: image | Look for it in the node's engine
  sublet_image: &image
    locked: "{{ __python_runtime_lock.image }}"
    store: "{{ sublet_host.store }}"
    reserve: "{{ sublet_host.reserve }}"
    engine: "{{ sublet_host.container_engine | default(none) }}"
    waive: "{{ sublet_trial.waive }}"
  register: __python_runtime_sought
  when: sublet_trial.takes_part

- name: image | Say what check mode cannot show
  ansible.builtin.debug:
    msg: would run; not verified (the image has not been loaded)
  changed_when: true
  when: ansible_check_mode and inventory_hostname in __python_runtime_lacking

- name: image | Bring it to the nodes that lack it
  when: inventory_hostname in __python_runtime_lacking and not ansible_check_mode
  block:
    - name: image | Fetch its layers
      sublet_image_route:
        runtime: "{{ sublet_trial.settings.runtime }}"
        machine: "{{ sublet_facts.machine }}"
        lacking: "{{ __python_runtime_lacking }}"
      register: __python_runtime_route
      throttle: 1

    - name: image | Send them to one node, which supplies the others
      ansible.builtin.import_role: {name: checkpoint, tasks_from: copy.yml}
      vars:
        __checkpoint_work: "{{ __python_runtime_route.work }}"

    - name: image | Load it
      sublet_image:
        <<: *image
        load: true
      register: __python_runtime_loaded

- name: image | Check it and record it
  ansible.builtin.include_tasks: record.yml
  vars:
    __python_runtime_held: "{{ __python_runtime_sought if __python_runtime_loaded is skipped else __python_runtime_loaded }}"
  when: sublet_trial.takes_part and not (ansible_check_mode and inventory_hostname in __python_runtime_lacking)
