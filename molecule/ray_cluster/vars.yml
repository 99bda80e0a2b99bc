---
# node-a's owner runs a Ray that we are not told of. node-c has one that is declared, and a stand-in.
sublet_residents: "{{ [{'name': 'owner-ray', 'ray': true}] if inventory_hostname == 'node-c' else [] }}"
