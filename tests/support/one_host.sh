#!/usr/bin/env bash
# one_host.sh FOLDER COMMAND...: runs COMMAND with a home and a /tmp/ray of its own.
# Call it in fresh network, mount, PID and UTS namespaces.
set -euo pipefail
folder=$1
shift
[ $$ = 1 ] || { echo "one_host.sh must be the first process of a new PID namespace" >&2; exit 2; }

hostname machine  # Which is not the name of any Slurm node.
ip link set lo up
ip addr add 127.0.0.2/8 dev lo  # Without a second address, names do not resolve.
echo '127.0.0.1 localhost machine node1 node2' > "$folder/hosts"
mount --bind "$folder/hosts" /etc/hosts
mkdir -p /tmp/ray "$folder/home"
mount -t tmpfs none /tmp/ray
echo 'provider: {type: local}' > "$folder/home/ray_bootstrap_config.yaml"
HOME=$folder/home RAY_USAGE_STATS_ENABLED=0 "$@"
