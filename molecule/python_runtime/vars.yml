---
# A store of its own, so that the revert spares the one that other tests use. node-b lends no GPU
# here, which keeps its build short; the end-to-end trial builds the whole set there. This role does
# not look for the third GPU that node-a claims in its place.
sublet_store: /data/molecule
sublet_gpus: "{{ [0, 1, 2] if inventory_hostname == 'node-a' else [] }}"
