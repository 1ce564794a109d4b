# Made by `paceline cluster config`, for `ray up`.
# `ray down` DELETES every machine and its disk, so that nothing goes on billing.
# Checkpoints go to the bucket and stay there. Workers bill until then, busy or not.
cluster_name: paceline
max_workers: 2
provider:
  type: gcp
  region: us-central1
  availability_zone: us-central1-a
  project_id: CHANGE-ME
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu
head_node_type: learner
available_node_types:
  learner:
    resources: {}
    node_config:
      machineType: g2-standard-16
      disks:
      - boot: true
        autoDelete: true
        type: PERSISTENT
        initializeParams:
          diskSizeGb: 200
          sourceImage: projects/ubuntu-os-accelerator-images/global/images/family/ubuntu-accelerator-2404-amd64-with-nvidia-580
      scheduling:
        onHostMaintenance: TERMINATE
  actors:
    min_workers: 2
    max_workers: 2
    resources: {}
    node_config:
      machineType: c2d-highcpu-16
      disks:
      - boot: true
        autoDelete: true
        type: PERSISTENT
        initializeParams:
          diskSizeGb: 200
          sourceImage: projects/ubuntu-os-accelerator-images/global/images/family/ubuntu-accelerator-2404-amd64-with-nvidia-580
      scheduling:
        provisioningModel: SPOT
        instanceTerminationAction: DELETE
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
- printf '%s\n' 'export PATH="$HOME"/paceline-venv/bin:"$PATH" RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 PACELINE_RUN_LINKS="$HOME"/.paceline-monitor/runs PACELINE_CHECKPOINT_ROOT=gs://CHANGE-ME/paceline' > ~/.paceline-profile
- touch ~/.bashrc; grep -qxF '. ~/.paceline-profile' ~/.bashrc || { { echo '. ~/.paceline-profile'; cat ~/.bashrc; } > ~/.bashrc.new && cat ~/.bashrc.new > ~/.bashrc && rm ~/.bashrc.new; }
head_setup_commands:
- '"$HOME"/paceline-venv/bin/pip install gcsfs==2026.12.0 google-api-python-client cryptography'
- echo 'export PACELINE_REQUIRE_GPU=1' >> ~/.paceline-profile
head_start_ray_commands:
- . ~/.paceline-profile; ray stop
- . ~/.paceline-profile; ulimit -n 65536 2>/dev/null; RAY_enable_autoscaler_v2=0 ray start --head --port=6380 --include-dashboard=false --autoscaling-config=~/ray_bootstrap_config.yaml
- . ~/.paceline-profile; mkdir -p ~/.paceline-monitor/runs && setsid --fork flock ~/.paceline-monitor/lock paceline cluster monitor-head >> ~/.paceline-monitor/monitor.log 2>&1 < /dev/null && sleep 1
worker_start_ray_commands:
- . ~/.paceline-profile; ray stop
- . ~/.paceline-profile; ulimit -n 65536 2>/dev/null; ray start --address=$RAY_HEAD_IP:6380
