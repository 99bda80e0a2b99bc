---
- name: Have the owner stop one resident beforehand
  hosts: node-a
  become: true
  tasks:
    - name: Stop tts-2
      ansible.builtin.systemd_service:
        name: tts-2
        state: stopped

- name: Apply the role
  ansible.builtin.import_playbook: ../common/converge.yml
