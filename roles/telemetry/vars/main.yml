---
__telemetry_program: "{{ sublet_host.layout.run }}/sample.py"
__telemetry_unit_file: "{{ sublet_host.layout.volatile_units }}/system/{{ sublet_host.layout.telemetry_unit }}"
__telemetry_samples: "{{ sublet_host.layout.logs }}/{{ sublet_facts.loan.id }}/telemetry.jsonl"
