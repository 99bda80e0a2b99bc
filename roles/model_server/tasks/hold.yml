---
# Recorded before the units, so that the undo removes it only once they have stopped.
- name: hold | Record the folder
  sublet_record:
    step: serve
    entries:
      - {kind: path, phase: stop, name: "{{ __model_server_held_in }}"}

- name: hold | Write the program, and the file that it waits on
  sublet_put:
    dest: "{{ item.dest }}"
    content: "{{ item.content }}"
    mode: "0644"
  loop:
    - {dest: "{{ __model_server_held_in }}/hold.py", content: "{{ lookup('ansible.builtin.file', 'hold.py') }}"}
    - {dest: "{{ sublet_host.layout.hold }}", content: "{{ sublet_host.layout.held_mark }}"}
  loop_control: {label: "{{ item.dest }}"}
