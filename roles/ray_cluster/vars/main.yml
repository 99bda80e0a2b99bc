---
__ray_cluster_scripts:
  - {src: env.sh.j2, dest: "{{ sublet_host.layout.environment }}"}
  - {src: ray.sh.j2, dest: "{{ sublet_host.layout.run }}/ray.sh"}
__ray_cluster_log: "{{ sublet_host.layout.logs }}/{{ sublet_facts.loan.id }}/ray.log"
