---
- name: Give the lab trial a smoke run and an API key
  hosts: localhost
  vars:
    sample: "{{ lookup('file', playbook_dir ~ '/../../trials/lab.yml') | from_yaml }}"
    changes:
      runtime: {lock: "{{ playbook_dir }}/../../trials/locks/lab.json"}
      smoke: {serve: {pipeline-parallel-size: 2}}
      api_key_file: key
  tasks:
    - name: Write the trial and its key
      ansible.builtin.copy:
        dest: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/{{ item.name }}"
        content: "{{ item.content }}\n"
        mode: "0600"
      loop:
        - {name: lab.yml, content: "{{ sample | combine(changes, recursive=true) | to_json }}"}
        - {name: key, content: molecule-api-key}

- name: Run the smoke run
  ansible.builtin.import_playbook: ../../playbooks/smoke.yml
  vars:
    trial: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/lab.yml"

- name: Serve
  ansible.builtin.import_playbook: ../../playbooks/serve.yml
  vars:
    trial: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/lab.yml"
