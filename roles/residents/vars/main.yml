---
# For each node that gives the trial a GPU: whether it has the RAM for the server's imports.
__residents_roomy: >-
  {{ sublet_trial.members | dict2items | selectattr('value.gpus') | map(attribute='key')
     | map('extract', hostvars, '__residents_warmed') | map(attribute='may_import', default=false) | list }}
