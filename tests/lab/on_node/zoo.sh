#!/bin/sh
# zoo.sh up | down: a resident of every kind. tests/lab/rig.py declares them.
set -eu
units=/etc/systemd/system
as_ada() { runuser -u ada -- env XDG_RUNTIME_DIR="/run/user/$(id -u ada)" "$@"; }
started="echo.socket wakes.socket every-second.timer inbox.path wanting"

if [ "$1" = down ]; then
  set +e
  /etc/zoo/daemon stop
  podman rm --all --force --time 0
  podman rmi --all
  systemctl stop $started wakes every-second inbox wanted
  loginctl disable-linger ada; systemctl stop "user@$(id -u ada)"; userdel --remove --force ada
  rm -r /etc/zoo $units/echo* $units/wakes.* $units/every-second.* $units/inbox.* $units/want*.service
  systemctl daemon-reload; systemctl reset-failed
  exit 0
fi

mkdir -p /etc/zoo/image/bin /etc/zoo/shop
cd /etc/zoo
resident() { printf '[Service]\nExecStart=/usr/local/bin/lab-resident --port %s\n' "$1"; }
printf '[Socket]\nListenStream=127.0.0.1:7201\n' > $units/wakes.socket
printf '[Socket]\nListenStream=127.0.0.1:7202\nAccept=yes\n' > $units/echo.socket
printf '[Service]\nExecStart=-cat\nStandardInput=socket\n' > $units/echo@.service
resident 8201 > $units/wakes.service
printf '[Timer]\nOnCalendar=*:*:*\nAccuracySec=1ms\n' > $units/every-second.timer
printf '[Unit]\nStartLimitIntervalSec=0\n[Service]\nType=oneshot\nExecStart=touch /run/zoo-ticked\n' > $units/every-second.service
printf '[Path]\nPathChanged=/etc/zoo/inbox\n' > $units/inbox.path
resident 8202 > $units/inbox.service
resident 8203 > $units/wanted.service
{ printf '[Unit]\nWants=wanted.service\n'; resident 8204; } > $units/wanting.service
systemctl daemon-reload
systemctl start $started
systemctl start wakes
systemctl stop wanted

useradd --create-home ada
loginctl enable-linger ada
systemctl start "user@$(id -u ada)"
as_ada mkdir -p /home/ada/.config/systemd/user
resident 8205 > /home/ada/.config/systemd/user/notebook.service
as_ada systemctl --user start notebook

cat > daemon <<'SH'
#!/bin/sh
case $1 in
  start) /usr/local/bin/lab-resident --port 8206 & echo $! > /run/zoo-daemon.pid ;;
  stop) kill "$(cat /run/zoo-daemon.pid)" ;;
esac
SH
chmod +x daemon
systemd-run --quiet --scope --collect ./daemon start > /dev/null 2>&1

cp /bin/busybox image/bin
printf '#!/bin/busybox sh\ntrap exit TERM\n/bin/busybox httpd -f -p "127.0.0.1:$1" &\nwait\n' > image/serve
chmod +x image/serve
echo ok > image/index.html
tar -C image -c . | podman import --quiet - box
podman run --detach --name web --restart always box /serve 8207
podman create --name spare --restart always box /serve 8208
cat > shop/docker-compose.yml <<'YML'
services:
  db: {image: box, network_mode: host, restart: unless-stopped, command: [/serve, "8209"]}
  app: {image: box, network_mode: host, restart: always, command: [/serve, "8210"], depends_on: [db]}
YML
cd shop && podman-compose --in-pod false up -d
