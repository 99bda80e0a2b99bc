---
# Once, until what it proved changes: in step 7 if the GPUs have room, and otherwise before the first weights load.
- name: rehearse | See whether it has passed already
  ansible.builtin.stat:
    path: "{{ sublet_trial.proofs.rehearsal.mark }}-{{ fabric_rehearsal_device }}"
    get_checksum: false
    get_mime: false
    get_attributes: false
  register: __fabric_mark
  when: sublet_host.is_head and 'mark' in sublet_trial.proofs.rehearsal

- name: rehearse | Rehearse
  when: not hostvars[sublet_host.head].__fabric_mark.stat.exists | default(false)
  block:
    - name: rehearse | Ask the engine which attention kernel the model needs
      sublet_validate:
      register: __fabric_asked
      when: sublet_host.is_head

    - name: rehearse | Run it
      ansible.builtin.import_tasks: drive.yml
      vars:
        __fabric_doing: Compile kernels for each GPU, and pass tensors between them
        __fabric_script: rehearse.py
        __fabric_request: "{{ sublet_trial.proofs.rehearsal }}"
        __fabric_terms:
          deadline: "{{ fabric_rehearsal_timeout | int }}"
          build_seconds: "{{ sublet_trial.start_seconds }}"
          attention: "{{ hostvars[sublet_host.head].__fabric_asked.attention | default([]) | unique }}"
          device: "{{ fabric_rehearsal_device }}"
          room_mib: "{{ 0 if __fabric_is_last_chance | default(false) else fabric_rehearsal_room | int }}"
        __fabric_id: rehearsal-failed
