#!/usr/bin/env bash
# two_hosts.sh FOLDER COMMAND...: runs COMMAND beside two ssh hosts, 10.77.0.2 and 10.77.0.3.
# Call it in fresh network, mount and PID namespaces, so that there is no route out and all of it
# ends with COMMAND. With ONE_WAY_DELAY_MS the worker is that far away, and out of reach while
# FOLDER/cut exists. COMMAND must then begin with a Python.
set -euo pipefail
folder=$1
shift
[ $$ = 1 ] || { echo "two_hosts.sh must be the first process of a new PID namespace" >&2; exit 2; }

private_folders() {  # HOME. ssh reads the home from /etc/passwd, not from the environment.
  mkdir -p /tmp/ray /run/sshd "$1/.ssh"
  mount -t tmpfs none /tmp/ray
  mount -t tmpfs none /dev/shm
  awk -F: -v OFS=: -v home="$1" '$1 == "root" { $6 = home; $7 = "/bin/bash" } 1' /etc/passwd > "$1/passwd"
  mount --bind "$1/passwd" /etc/passwd
}
export -f private_folders

ip link set lo up
# A bridge with no address of its own borrows a port's. When that host was lost, the other would
# answer ssh at the old address for a minute.
ip link add bridge0 address 02:00:00:00:77:01 type bridge
ip addr add 10.77.0.1/24 dev bridge0
ip link set bridge0 up
printf '127.0.0.1 localhost\n10.77.0.1 %s\n10.77.0.2 head\n10.77.0.3 worker\n' "$(hostname)" > "$folder/hosts"
mount --bind "$folder/hosts" /etc/hosts
ssh-keygen -q -t ed25519 -N '' -f "$folder/key"
ssh-keygen -q -t ed25519 -N '' -f "$folder/host_key"
quick_health_checks="RAY_health_check_period_ms=1000 RAY_health_check_timeout_ms=3000"
[ -z "${ONE_WAY_DELAY_MS:-}" ] || quick_health_checks=
cat > "$folder/sshd_config" <<CONFIG
HostKey $folder/host_key
AuthorizedKeysFile $folder/key.pub
PermitRootLogin prohibit-password
StrictModes no
UsePAM yes
PidFile none
SetEnv PYTHONPATH=${PYTHONPATH:-} $quick_health_checks
CONFIG

for host in head:2 worker:3; do
  name=${host%:*}
  # Without a PID namespace of its own, one host's `ray stop` would end the other's Ray.
  # shellcheck disable=SC2016
  unshare -n -m -p -u -f --mount-proc --kill-child bash -ec '
    hostname "$1"
    private_folders "$3/$1"
    touch "$3/$1/started"
    until ip link show "$1" >/dev/null 2>&1; do sleep 0.05; done
    ip link set lo up
    ip addr add "10.77.0.$2/24" dev "$1"
    ip link set "$1" up
    ip route add default via 10.77.0.1  # The bridge, which forwards nothing.
    /usr/sbin/sshd -D -f "$3/sshd_config" &
    wait' bash "$name" "${host#*:}" "$folder" &
  echo $! > "$folder/$name.pid"
  until [ -e "$folder/$name/started" ]; do kill -0 $!; sleep 0.05; done
  ip link add "to-$name" mtu 60000 type veth peer name "$name" mtu 60000 netns $!
  ip link set "to-$name" master bridge0 up
done

if [ -n "${ONE_WAY_DELAY_MS:-}" ]; then
  ip link add bridge1 type bridge
  for side in 0 1; do
    ip tuntap add "tap$side" mode tap
    ip link set "tap$side" mtu 60000 txqueuelen 10000 master "bridge$side" up
  done
  ip link set to-worker master bridge1
  ip link set bridge1 up
  "$1" "$(dirname "$0")/delay_line.py" tap0 tap1 "$ONE_WAY_DELAY_MS" "$folder/cut" &
fi

private_folders "$folder/laptop"
HOME=$folder/laptop "$@"
