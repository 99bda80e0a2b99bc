---
- name: patch | Read the installed source
  sublet_patch:
    patch: "{{ __vllm_patch_each }}"
    runtime: "{{ sublet_trial.runtime }}"
    user: "{{ sublet_host.user }}"
  register: __vllm_patch_plan

- name: patch | Say what was found
  ansible.builtin.debug:
    msg: >-
      {{ __vllm_patch_each.name }}: {{ __vllm_patch_plan.state }}{{
        {'file': ', by editing the file', 'hook': ', by an import hook', 'none': ''}[__vllm_patch_plan.method] }}

- name: patch | Edit the file, where the serving user may write to it
  when: __vllm_patch_plan.method == 'file'
  block:
    - name: patch | Back up the file and its bytecode
      sublet_record:
        step: patch
        entries: "{{ __vllm_patch_plan.entries }}"

    - name: patch | Copy the backups to the run directory
      sublet_collect:
        loan: "{{ sublet_facts.loan }}"

    - name: patch | Replace the file
      sublet_patch:
        patch: "{{ __vllm_patch_each }}"
        runtime: "{{ sublet_trial.runtime }}"
        user: "{{ sublet_host.user }}"
        entries: "{{ __vllm_patch_plan.entries }}"

- name: patch | Install the import hook, where it may not
  when: __vllm_patch_plan.method == 'hook'
  block:
    - name: patch | Record the hook
      sublet_record:
        step: patch
        entries:
          - {kind: path, phase: files, name: "{{ sublet_host.layout.hook }}"}

    - name: patch | Write the hook
      ansible.builtin.copy:
        src: sitecustomize.py
        dest: "{{ sublet_host.layout.hook }}/"
        mode: "0644"
        directory_mode: "0755"
      register: __vllm_patch_hook

    - name: patch | Describe the patch to the hook
      ansible.builtin.copy:
        dest: "{{ sublet_host.layout.hook }}/{{ __vllm_patch_each.name }}.json"
        content: "{{ __vllm_patch_each | to_nice_json }}\n"
        mode: "0644"
      when: not (ansible_check_mode and __vllm_patch_hook.changed)
