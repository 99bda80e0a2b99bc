---
- name: Have the owners run their own Rays
  hosts: node-a:node-c
  become: true
  tags: [molecule-idempotence-notest]
  tasks:
    - name: Write the owner's unit
      ansible.builtin.copy:
        dest: /run/systemd/system/owner-ray.service
        mode: "0644"
        content: |
          [Service]
          User={{ 'vllm' if inventory_hostname == 'node-a' else 'daemon' }}
          RuntimeDirectory=owner-ray
          Environment=HOME=/run/owner-ray RAY_TMPDIR=/run/owner-ray PYTHONDONTWRITEBYTECODE=1
          ExecStartPre=/bin/sh -c 'echo {} > /run/owner-ray/ray_bootstrap_config.yaml'
          {% if inventory_hostname == 'node-a' %}
          ExecStart=/opt/vllm/bin/ray start --head --block --disable-usage-stats --include-dashboard=false \
            --node-ip-address=10.77.0.11 --num-cpus=0 --num-gpus=0 --object-store-memory=100000000
          {% else %}
          ExecStart=/usr/local/bin/lab-resident --port 6379
          {% endif %}

    - name: Start it
      ansible.builtin.systemd_service:
        name: owner-ray
        state: started
        daemon_reload: true

- name: Apply the role
  ansible.builtin.import_playbook: ../common/converge.yml
