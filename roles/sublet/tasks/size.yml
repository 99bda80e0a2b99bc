---
# Plans the runs that __sublet_runs names, serve or smoke, and leaves their commands in __sublet_sized.
- name: size | Gather what a plan is made from
  ansible.builtin.import_tasks: measure.yml

- name: size | Decide the offload, and refuse a run that does not fit
  sublet_size:
    runs: "{{ __sublet_runs }}"
  register: __sublet_sized
  run_once: true  # noqa: run-once[task]
