---
# What a plan is made from. Reads only. A node that was not inspected is not measured.
- name: measure | Measure the GPUs, the RAM and the link
  sublet_hardware:
    interface: "{{ sublet_host.fabric_interface }}"
    residents: "{{ sublet_host.residents }}"
    gpus: "{{ sublet_trial.gpus | default(sublet_host.gpus) }}"
  register: __sublet_measured
  when: sublet_host.gpus | length > 0 and sublet_facts is defined

- name: measure | Read the checkpoint's headers
  sublet_headers:
    trial: "{{ trial | default('') }}"
  register: __sublet_read
  when: not has_headers | default(false)
