---
- name: watch | Give the node back if its Ray or a peer's is gone for good
  sublet_watch:
    step: ray
    event: peer-lost
    grace: "{{ sublet_host.grace }}"
    watches: "{{ sublet_trial.peers }}"
