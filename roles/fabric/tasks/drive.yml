---
# Runs __fabric_script with __fabric_request and __fabric_terms. Only a request without Ray has `addresses`.
- name: drive | Start the workers that Ray would otherwise provide
  when: inventory_hostname in __fabric_request.addresses | default({})
  block:
    - name: drive | Make up a token
      ansible.builtin.set_fact:
        __fabric_token: "{{ lookup('ansible.builtin.password', '/dev/null', length=64, chars=['hexdigits']) }}"
      when: sublet_host.is_head
      no_log: true

    # Under step 6, whose environment it runs in. An entry under this step says that Ray's settings are pinned.
    - name: drive | Record their unit
      sublet_record:
        step: ray
        entries:
          - {kind: unit, phase: stop, name: "{{ sublet_host.layout.proof_unit }}", state: stopped}

    - name: drive | Start the other nodes' workers
      sublet_prove: &proof
        script: "{{ __fabric_script }}"
        request: "{{ __fabric_request | combine(__fabric_terms) }}"
        id: "{{ __fabric_id }}"
        token: "{{ hostvars[sublet_host.head].__fabric_token | default('') }}"
        measured: "{{ __fabric_found.measured | default(none) }}"
      when: not sublet_host.is_head

- name: drive | {{ __fabric_doing }}
  sublet_prove: *proof
  register: __fabric_found
  when: sublet_host.is_head
