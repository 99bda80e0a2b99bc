---
# Weights are never lost by default: giving a node back keeps them, and says where.
- name: revert | Inspect the node
  ansible.builtin.import_role:
    name: sublet
    tasks_from: inspect.yml

- name: revert | Say where the weights are kept
  ansible.builtin.debug:
    var: sublet_facts.checkpoints.values() | map(attribute='path') | unique
  when: sublet_facts.checkpoints | length > 0
