---
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventory/lab
        - --extra-vars=@${MOLECULE_SCENARIO_DIRECTORY}/vars.yml
scenario:
  test_sequence: [converge, idempotence, verify applied, side_effect, verify reverted]
