---
# Shared by every scenario. Each is named after its role, and runs against the lab:
#   invoke lab.up && molecule test --scenario-name shared_memory
prerun: false
ansible:
  env:
    ANSIBLE_CONFIG: ${MOLECULE_PROJECT_DIRECTORY}/ansible.cfg
    SUBLET_RUNS: ${MOLECULE_EPHEMERAL_DIRECTORY}/runs
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventory/lab
  playbooks:
    converge: ${MOLECULE_PROJECT_DIRECTORY}/molecule/common/converge.yml
    side_effect: ${MOLECULE_PROJECT_DIRECTORY}/molecule/common/revert.yml
    cleanup: ${MOLECULE_PROJECT_DIRECTORY}/playbooks/teardown.yml
verifier:
  name: testinfra
scenario:
  test_sequence: [prepare, converge, idempotence, verify applied, side_effect, verify reverted, cleanup]
