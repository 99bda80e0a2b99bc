---
# Takes -e '{"quality": {"positions": 200}}' to record, or -e against=RUN to compare. It needs no trial file.
- name: Record or compare the server's token probabilities
  hosts: head
  become: true
  tasks:
    - name: Inspect the node
      ansible.builtin.import_role: {name: sublet, tasks_from: inspect.yml}

    - name: Send the requests
      sublet_quality:
        wanted: "{{ quality | default({}) }}"
        against: "{{ against | default('') }}"
        label: "{{ label | default('') }}"
      when: not ansible_check_mode
