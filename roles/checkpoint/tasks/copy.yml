---
# Makes whole each target that __checkpoint_work names: the stores of a trial, or the archive.
- name: copy | Check the copies that this node has
  sublet_verify:
    what: "{{ __checkpoint_work.what }}"
    kind: check
    settings: "{{ __checkpoint_work.places[inventory_hostname] | combine(__checkpoint_common) }}"
  vars:
    __checkpoint_common:
      manifest: "{{ __checkpoint_work.manifest }}"
      keys: "{{ __checkpoint_work['keys'] }}"
      deep: "{{ __checkpoint_deep }}"
  register: __checkpoint_checked

- name: copy | Copy what is missing or damaged
  block:
    - name: copy | Check for room, and start to fetch and to supply
      sublet_copy:
        work: "{{ __checkpoint_work }}"
        checked: "{{ __checkpoint_checked_by_node }}"
      register: __checkpoint_started
      # Not on the block: after a failure the nodes have left the play, and `always` would be skipped.
      when: __checkpoint_checked_by_node.values() | selectattr('target', 'defined') | selectattr('target') | length > 0

    - name: copy | Send what only the controller can reach
      sublet_upload:
        id: "{{ __checkpoint_started.id }}"
        names: "{{ __checkpoint_started.uploads }}"
        manifest: "{{ __checkpoint_work.manifest }}"
        target: "{{ __checkpoint_checked.target }}"
      when: __checkpoint_started.uploads | default([]) | length > 0

    - name: copy | Wait until every file has arrived with its hash
      sublet_await:
        id: "{{ __checkpoint_started.id }}"
      when: __checkpoint_started.fetching | default(false)
  always:
    - name: copy | Leave nothing running or listening
      sublet_job:
        state: stopped
        id: "{{ __checkpoint_started.id }}"
      when: __checkpoint_started.id is defined
