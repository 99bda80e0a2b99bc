---
- name: Ask the model
  hosts: head
  become: true
  tasks:
    - name: Send the prompt
      sublet_server:
        action: ask
        prompt: "{{ prompt }}"
        max_tokens: "{{ max_tokens | default(omit) }}"
        chat: "{{ chat | default(omit) }}"
      register: asked

    - name: Show the answer
      ansible.builtin.debug:
        var: asked.answer
