---
__checkpoint_deep: "{{ deep | default(false) | bool }}"
__checkpoint_held_by_node: >-
  {{ dict(ansible_play_hosts | zip(ansible_play_hosts | map('extract', hostvars, '__checkpoint_held'))) }}
__checkpoint_source_by_node: >-
  {{ dict(ansible_play_hosts | zip(ansible_play_hosts | map('extract', hostvars, '__checkpoint_source'))) }}
__checkpoint_checked_by_node: >-
  {{ dict(ansible_play_hosts | zip(ansible_play_hosts | map('extract', hostvars, '__checkpoint_checked'))) }}
