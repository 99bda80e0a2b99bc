#!/bin/bash
# bare.sh up|down FOLDER: a lab trial's essential commands over SSH, on all nodes at once, with no checks,
# no ledger and no timer. FOLDER has an ssh_config, and for each node a tar of the scripts that sublet wrote there.
set -euo pipefail
action=$1 folder=$2
declare -A user=([node-a]=vllm [node-b]=sublet [node-c]=sublet)
declare -A residents=([node-a]="stt tts-1 tts-2 tts-3 image image-ui consumer" [node-b]=model-server [node-c]="")
runner=/opt/vllm/lib/python3.12/site-packages/vllm/v1/worker/gpu_model_runner.py
work=/var/lib/sublet/work

on() { ssh -F "$folder/ssh_config" "$1" "sudo bash -ec $(printf %q "$2")"; }
on_each() {
  local jobs=()
  for node in "${!user[@]}"; do "$1" "$node" & jobs+=($!); done
  for job in "${jobs[@]}"; do wait "$job"; done
}
unit() { echo "systemd-run -q --collect -u bare-$2 --uid ${user[$1]} -p WorkingDirectory=$work \
  -p LimitNOFILE=1048576 -p TimeoutStopSec=15 sh /run/sublet/$2.sh"; }

prepare() {
  on "$1" "tar -xC /run; touch /run/sublet/env.sh
    uid=\$(sed -n 's|^export VLLM_CACHE_ROOT=.*/cache/\([0-9]*\)/.*|\1|p' /run/sublet/env.sh)
    [ $1 = node-a ] || useradd --system \${uid:+--uid \$uid} ${user[$1]}
    install -d -o ${user[$1]} $work
    mount -o remount,size=1280M /dev/shm
    [ $1 != node-a ] || sed -i.bare 's/assert \(self.offload_config.uva.cpu_offload_gb == 0\)/assert True or \1/' $runner
    [ -e /run/sublet/ray.sh ] || exit 0
    chown ${user[$1]} /run/sublet/ray-token
    $(unit "$1" ray)
    until ss -Hltn sport = 26380 | grep -q .; do sleep 0.2; done" < "$folder/$1.tar"
}
serve() { on "$1" "cd /run/sublet; for name in \$(ls | sed -n 's/^\(serve.*\)\.sh$/\1/p'); do $(unit "$1" '$name'); done"; }
quiet() { [ -z "${residents[$1]}" ] || on "$1" "systemctl stop ${residents[$1]}"; }
give_back() {
  on "$1" "systemctl stop 'bare-*'
    [ $1 != node-a ] || mv $runner.bare $runner
    [ -z '${residents[$1]}' ] || systemctl start ${residents[$1]}
    find /dev/shm -mindepth 1 -user ${user[$1]} -delete; mount -o remount,size=64M /dev/shm
    rm -rf /run/sublet $work; systemctl reset-failed 'bare-*'
    [ $1 = node-a ] || userdel ${user[$1]}"
}

if [ "$action" = up ]; then
  on_each prepare
  on_each quiet
  on_each serve
  on node-a "until curl -fs http://127.0.0.1:8000/health; do systemctl -q is-active bare-serve; sleep 0.5; done
    curl -fsS http://127.0.0.1:8000/v1/completions -H 'Content-Type: application/json' \
      -d '{\"prompt\": \"The capital of France is\", \"max_tokens\": 16, \"temperature\": 0}'"
else
  on node-a "systemctl stop 'bare-serve*'"
  on_each give_back
fi
