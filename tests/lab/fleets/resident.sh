#!/bin/busybox sh
# resident NAME: a stand-in for an owner's service, on a node or in a container. It logs its own life.
name=$1 state=/srv/fleet/state server=
. "/srv/fleet/habits/$name"  # port, backend_port, start_seconds, stop_seconds
instance=$(/bin/busybox head -c 8 /proc/sys/kernel/random/uuid)

say() { read -r now _ < /proc/uptime; echo "$now $name $instance $*" >> $state/log; }
pause() { /bin/busybox sleep "$1" & wait $!; }
hang_up() { trap '' TERM; kill $server $! 2> /dev/null; }
die() { hang_up; say "$1"; exit 1; }
leave() {
  hang_up
  say stopping
  if [ -e "$state/$name.lingers" ]; then
    read -r stop_seconds < "$state/$name.lingers"
    /bin/busybox rm "$state/$name.lingers"
  fi
  [ -e $state/hurry ] || /bin/busybox sleep "$stop_seconds"
  say stopped
  exit 0
}
trap leave TERM
trap 'die crashed' USR1

say started "by=${STARTED_BY-}" "LC_ALL=${LC_ALL-}"
echo $$ > "$state/$name.pid"  # Nothing removes it.
echo $$ >> "$state/$name.history"
[ -z "$backend_port" ] || /bin/busybox wget -q -O /dev/null "http://127.0.0.1:$backend_port/" || die orphaned
[ -e $state/hurry ] || pause "$start_seconds"
say ready
# A second copy cannot listen, and runs on all the same.
/bin/busybox httpd -f -p "127.0.0.1:$port" -h /srv/fleet/www &
server=$!

if [ -e "$state/$name.dies" ]; then
  pause 2
  read -r often < "$state/$name.dies"
  [ "$often" != once ] || /bin/busybox rm "$state/$name.dies"
  [ -z "$often" ] || die died
fi
while :; do pause 3600; done
