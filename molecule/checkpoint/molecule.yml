---
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventory/lab
        - --extra-vars=sublet_store=/data/molecule-weights
scenario:
  # Reverting keeps the weights, so the same tests hold after it.
  test_sequence: [converge, idempotence, verify applied, side_effect, verify applied]
