#!/usr/bin/env bash
# system-packages.sh run|test|bundle|slurm|browser|venv: installs what is missing through apt, or prints the command.
set -euo pipefail

case $1 in
  run) packages="libegl1 libgl1 libgl1-mesa-dri libosmesa6" ;;
  test) packages="redis-server prometheus strace openssh-server openssh-client rsync iproute2 git gcc libc6-dev shellcheck texlive-latex-recommended texlive-fonts-recommended poppler-utils" ;;
  bundle) packages="binutils redis-server libegl1 libgl1 libgles2 libopengl0" ;;
  slurm) packages="slurm-wlm" ;;
  browser) packages="chromium fonts-dejavu-core" ;;
  venv) packages="python3-venv" ;;
esac

if ! command -v dpkg-query >/dev/null; then
  echo "This system has no apt. Make sure that it has the equivalents of: $packages" >&2
  exit 0
fi
missing=
for package in $packages; do
  state=$(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null || true)
  grep -qx installed <<<"$state" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

as_root=()
if [ "$(id -u)" != 0 ]; then
  if ! sudo -n true 2>/dev/null; then
    echo "Some system packages are missing. Run this, then try again:" >&2
    echo "  sudo apt-get update && sudo apt-get install -y --no-install-recommends$missing" >&2
    exit 1
  fi
  as_root=(sudo -n)
fi
"${as_root[@]}" apt-get update -qq
# shellcheck disable=SC2086
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
