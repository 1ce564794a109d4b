# Made by `paceline cluster config`, for `ray up`.
# `ray down` DELETES every machine and its disk, so that nothing goes on billing.
# Checkpoints go to the bucket and stay there. Workers bill until then, busy or not.
cluster_name: paceline
max_workers: 2
provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu
head_node_type: learner
available_node_types:
  learner:
    resources: {}
    node_config:
      InstanceType: g5.4xlarge
      ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings:
      - DeviceName: /dev/sda1
        Ebs:
          VolumeSize: 200
          DeleteOnTermination: true
  actors:
    min_workers: 2
    max_workers: 2
    resources: {}
    node_config:
      InstanceType: c6i.4xlarge
      ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings:
      - DeviceName: /dev/sda1
        Ebs:
          VolumeSize: 200
          DeleteOnTermination: true
      InstanceMarketOptions:
        MarketType: spot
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
- printf '%s\n' 'export PATH="$HOME"/paceline-venv/bin:"$PATH" RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 PACELINE_RUN_LINKS="$HOME"/.paceline-monitor/runs PACELINE_CHECKPOINT_ROOT=s3://CHANGE-ME/paceline' > ~/.paceline-profile
- touch ~/.bashrc; grep -qxF '. ~/.paceline-profile' ~/.bashrc || { { echo '. ~/.paceline-profile'; cat ~/.bashrc; } > ~/.bashrc.new && cat ~/.bashrc.new > ~/.bashrc && rm ~/.bashrc.new; }
head_setup_commands:
- image=$(sudo cloud-init query ds.meta_data.ami_id) && sed -i -E "s#resolve:ssm:/[A-Za-z0-9/._-]+#$image#g" ~/ray_bootstrap_config.yaml
- '"$HOME"/paceline-venv/bin/pip install s3fs==2026.9.0 aiobotocore==3.10.0 boto3==1.43.117'
- echo 'export PACELINE_REQUIRE_GPU=1' >> ~/.paceline-profile
head_start_ray_commands:
- image=$(sudo cloud-init query ds.meta_data.ami_id) && sed -i -E "s#resolve:ssm:/[A-Za-z0-9/._-]+#$image#g" ~/ray_bootstrap_config.yaml
- . ~/.paceline-profile; ray stop
- . ~/.paceline-profile; ulimit -n 65536 2>/dev/null; RAY_enable_autoscaler_v2=0 ray start --head --port=6380 --include-dashboard=false --autoscaling-config=~/ray_bootstrap_config.yaml
- . ~/.paceline-profile; mkdir -p ~/.paceline-monitor/runs && setsid --fork flock ~/.paceline-monitor/lock paceline cluster monitor-head >> ~/.paceline-monitor/monitor.log 2>&1 < /dev/null && sleep 1
worker_start_ray_commands:
- . ~/.paceline-profile; ray stop
- . ~/.paceline-profile; ulimit -n 65536 2>/dev/null; ray start --address=$RAY_HEAD_IP:6380
