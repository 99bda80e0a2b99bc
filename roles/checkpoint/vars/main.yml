---
__checkpoint_path: "{{ sublet_host.store }}/checkpoints/{{ __checkpoint_listed.manifest.folder }}"
