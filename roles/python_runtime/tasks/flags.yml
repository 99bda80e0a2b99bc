---
# __python_runtime_parser is the record of the runtime that has the engine.
- name: flags | Have the engine's own parser read the trial's flags
  sublet_probe:
    script: "{{ sublet_trial.engine.flag_check }}"
    argument: "{{ sublet_trial.engine.commands }}"
    prefix: "{{ __python_runtime_parser.path }}"
    image: "{{ __python_runtime_parser.image | default(none) }}"
    gpus: "{{ sublet_host.gpus }}"
    diffs: "{{ sublet_trial.diffs }}"
    user: "{{ sublet_host.user }}"
    env: "{{ __python_runtime_parser.variables | default({}) | combine(sublet_trial.variables) }}"
    id: runtime-failed
    fix: "{{ sublet_trial.engine.title }} cannot be imported here. Check the driver, and the releases under runtime."
  register: __python_runtime_parsed

- name: flags | Check that the engine takes the flags
  sublet_refuse:
    findings:
      - id: bad-flags
        message: >-
          {{ sublet_trial.engine.title }} refuses the trial's flags:
          {{ __python_runtime_parsed.found.errors | unique | join('; ') }}
        fix: Correct serve in the trial; {{ sublet_trial.engine.flag_help }} lists the flags.
  when: __python_runtime_parsed.found.errors | length > 0
