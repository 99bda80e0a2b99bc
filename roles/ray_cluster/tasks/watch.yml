---
- name: watch | Give the node back if its Ray or a peer is gone for good
  sublet_watch:
    step: ray
    event: peer-lost
    grace: "{{ sublet_host.grace }}"
    watches: "{{ sublet_trial.peers }}"
    # A broken fabric is one reason to run on the head alone, so it must not end the loan.
    if_seen: "{{ sublet_trial.cluster is none }}"
