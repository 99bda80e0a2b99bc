---
- name: Load the host and the trial
  ansible.builtin.import_role:
    name: sublet
  vars:
    __sublet_borrowing: false

- name: List the checkpoint's files and their hashes
  sublet_checkpoint:
    model: "{{ sublet_trial.settings.model }}"
    known: "{{ sublet_trial.known_checkpoint }}"
  register: __checkpoint_listed
  run_once: true  # noqa: run-once[task]

# vLLM has no shard filter for a pipeline stage, so every GPU node needs every file.
- name: Stage the checkpoint
  when: sublet_host.gpus | length > 0
  block:
    - name: Send what is missing or damaged, and checksum it where it lands
      sublet_send:
        files: "{{ __checkpoint_listed.manifest.files }}"
        origin: "{{ __checkpoint_listed.manifest }}"
        dest: "{{ __checkpoint_path }}"
        uploader: "{{ sublet_facts.login }}"
      register: __checkpoint_sent

    - name: Write down where this model is, and at which commit
      ansible.builtin.copy:
        dest: "{{ sublet_host.store }}/checkpoints/{{ sublet_trial.checkpoint_key }}.json"
        content: "{{ __checkpoint_listed.manifest | combine({'path': __checkpoint_path}) | to_nice_json }}\n"
        mode: "0644"
      when: not (ansible_check_mode and __checkpoint_sent.changed)
