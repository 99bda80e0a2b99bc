---
argument_specs:
  main:
    short_description: Runs the trial's engine under systemd, until it gives the known answer
    options:
      model_server_run:
        description: Set by the playbook. The smoke run is stopped again once it has answered.
        type: str
        choices: [serve, smoke]
        default: serve
      model_server_exit_timeout:
        description: Seconds for the GPUs to come free after the server stops. Unpinning offloaded weights takes a while.
        type: int
        default: 120
      model_server_cold_tokens:
        description: The length of the cold request, which is timed before the known answer. With 0 none is sent.
        type: int
        default: 128
