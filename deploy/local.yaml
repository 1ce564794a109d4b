# Made by `paceline cluster config`, for `ray up`.
# `ray down` stops Ray. The machines and their run directories stay as they are.
cluster_name: paceline
provider:
  type: local
  head_ip: HEAD-IP
  worker_ips:
  - WORKER-IP
auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/id_ed25519
min_workers: 1
max_workers: 1
file_mounts:
  ~/paceline-source: .
rsync_exclude:
- '**/.git'
- '**/.git/**'
rsync_filter:
- .gitignore
setup_commands:
- command -v prometheus || sudo systemctl mask prometheus || true
- sudo DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 update && sudo DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -y --no-install-recommends libegl1 libgl1 libgl1-mesa-dri libosmesa6 redis-server prometheus python3-venv rsync gcc libc6-dev python3-dev
- python3 -m venv "$HOME"/paceline-venv
- '"$HOME"/paceline-venv/bin/pip install -c "$HOME"/paceline-source/constraints.txt "$HOME"/''paceline-source[all]'''
- '"$HOME"/paceline-venv/bin/pip install --force-reinstall --no-deps "$HOME"/paceline-source'
- printf '%s\n' 'export PATH="$HOME"/paceline-venv/bin:"$PATH" RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 PACELINE_RUN_LINKS="$HOME"/.paceline-monitor/runs' > ~/.paceline-profile
- touch ~/.bashrc; grep -qxF '. ~/.paceline-profile' ~/.bashrc || { { echo '. ~/.paceline-profile'; cat ~/.bashrc; } > ~/.bashrc.new && cat ~/.bashrc.new > ~/.bashrc && rm ~/.bashrc.new; }
head_setup_commands: []
head_start_ray_commands:
- . ~/.paceline-profile; ray stop
- . ~/.paceline-profile; ulimit -n 65536 2>/dev/null; RAY_enable_autoscaler_v2=0 ray start --head --port=6380 --include-dashboard=false --autoscaling-config=~/ray_bootstrap_config.yaml
- . ~/.paceline-profile; mkdir -p ~/.paceline-monitor/runs && setsid --fork flock ~/.paceline-monitor/lock paceline cluster monitor-head >> ~/.paceline-monitor/monitor.log 2>&1 < /dev/null && sleep 1
worker_start_ray_commands:
- . ~/.paceline-profile; ray stop
- . ~/.paceline-profile; ulimit -n 65536 2>/dev/null; ray start --address=$RAY_HEAD_IP:6380
