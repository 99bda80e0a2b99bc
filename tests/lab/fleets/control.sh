#!/bin/sh
# control start | stop | status NAME: an owner's script for a stand-in resident. Its stop does not wait.
copies() {
  for pid in $(cat "/srv/fleet/state/$1.history" 2> /dev/null); do
    [ "$(ps -o args= -p "$pid")" != "/bin/busybox sh /srv/fleet/resident $1" ] || echo "$pid"
  done
}
case $1 in
  start) setsid /srv/fleet/resident "$2" < /dev/null > /dev/null 2>&1 & ;;
  stop) copies "$2" | xargs --no-run-if-empty kill ;;
  status) [ -n "$(copies "$2")" ] ;;
esac
