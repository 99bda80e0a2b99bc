#!/bin/sh
# A node's state, read with the system's own tools. It shares no code with sublet.
say() { what=$1; shift; "$@" 2> /dev/null | sed "s|^|$what: |"; }
units() {
  systemctl "$@" list-units --plain --no-legend --type=service,timer,socket,path | awk '{print $1, $3}' |
    grep -Ev '^(user@|user-runtime-dir@|dbus|every-second.service|systemd-(logind|hostnamed))' |
    grep -Ev '^(ldconfig|systemd-(journal-catalog-update|sysusers|update-done))'  # These run only at the first boot.
}
answers() {
  for address in $(ss -Hltn | awk '$4 ~ /:8[0-9][0-9][0-9]$/ {print $4}' | sort); do
    echo "$address $(curl --max-time 2 --silent --output /dev/null --write-out '%{http_code}' "http://127.0.0.1:${address##*:}/")"
  done
}
tree() { find "$@" -printf '%p %s %m %u %T@\n' | sort | sha256sum; }

say unit units
for user in $(ls /var/lib/systemd/linger 2> /dev/null); do
  say "unit of $user" sh -c "runuser -u $user -- env XDG_RUNTIME_DIR=/run/user/$(id -u "$user") \
    systemctl --user list-units --plain --no-legend --type=service --state=active,failed | cut -d' ' -f1 | grep -v dbus"
done
say drop-in sh -c "systemctl show --property=DropInPaths '*.service' '*.timer' '*.socket' | grep sublet"
[ ! -e /run/libpod ] || say container podman ps --format '{{.Names}}'
[ ! -S /run/docker.sock ] || say container docker ps --format '{{.Names}}'
# containerd picks a port at each boot.
say port sh -c "ss -Hltnp | grep -v containerd | awk '{print \$4}' | sort"
say answer answers
say account cat /etc/passwd /etc/group /etc/subuid
say mount sh -c "findmnt --raw --noheadings --output TARGET,FSTYPE | grep -Ev '/run/(user|credentials)|containers|docker' | sort"
say shm sh -c 'df --output=size /dev/shm; ls -A /dev/shm | grep -v libpod'
say gpu nvidia-smi --query-gpu=index,memory.used
say process sh -c "ps -eo stat,user:20,group:20,comm | awk '\$1 !~ /Z/ && \$2 \$3 ~ /sublet|vllm|[0-9]/ {print \$2, \$4}'"
# A module that is killed leaves Ansible's unpacked copy of it, until the next boot.
say file find /etc /run /usr/local/bin /tmp /var/tmp -name 'ansible_*_payload_*' -prune -o \( -name '*sublet*' -o -name 'ray*' \) -print
say folder sh -c "find /run/systemd/system /run/systemd/user -name '*.d' | sort"
say loan sh -c "find /var/lib/sublet -mindepth 1 -maxdepth 2 | grep -E '/(open|work|[.]?sublet-node.*)$'"
say configuration tree /etc/systemd ! -type d
say environment tree /opt/vllm -type f
exit 0
