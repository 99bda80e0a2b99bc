---
# Both ends hash each file on its way. The copy that follows compares the two, and fetches again what differs.
- name: ahead | Send the files
  ansible.builtin.import_tasks: spread.yml

- name: ahead | Verify the source, and hash what was not sent
  ansible.builtin.import_tasks: source.yml
