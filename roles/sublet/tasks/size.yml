---
# Plans the run that __sublet_run names, serve or smoke, and leaves it in __sublet_sized.run.
- name: size | Gather what a plan is made from
  ansible.builtin.import_tasks: measure.yml

- name: size | Decide the offload, and check that the run fits
  sublet_size:
    run: "{{ __sublet_run }}"
    hardware: __sublet_measured
    headers: __sublet_read
  register: __sublet_sized
  run_once: true  # noqa: run-once[task]
