---
# Run alone, the serve step may be given an edited trial, or another file of the same name.
- name: served | Name the file that now serves as the loan's trial
  ansible.builtin.include_tasks: main.yml
  when: __lease_switches

- name: served | Keep its settings
  ansible.builtin.import_tasks: settings.yml
