#!/usr/bin/env bash
# From the checkout's root, after `make install`, on a file system that the nodes share:
#   sbatch deploy/slurm.sh runs/walker dmc:walker_run --aux taco --actors 32
# The first node holds the learner. A job that is requeued resumes the run.
#SBATCH --job-name=paceline
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=4G
#SBATCH --gpus-per-node=1
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

run=${1:?usage: sbatch deploy/slurm.sh RUN TASK [ARGUMENT...]}
shift
export PATH="${PACELINE_VENV:-$PWD/.venv}/bin:$PATH"
export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN

gpus=${SLURM_GPUS_ON_NODE:-0}
if [ "$gpus" -gt 0 ]; then export PACELINE_REQUIRE_GPU=1; fi
megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_PER_TASK))}

address=$(hostname):$((20000 + SLURM_JOB_ID % 10000))
# Slurm sends SIGTERM to every process. Ray must outlast it, for the driver to save.
start=(env --block-signal=TERM ray start --block)
# Ray would otherwise count the whole node as its own, where other jobs may share it.
start+=(--num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="$gpus" --object-store-memory=$((2 ** 30)))
if [ "$megabytes" -gt 1024 ]; then start+=(--memory=$(((megabytes - 1024) * 2 ** 20))); fi
# Port 0 is any free one. Ray's usual ports and folder may be another job's.
start+=(--min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0)
head=(--head --port="${address#*:}" --include-dashboard=false)
# Ray refuses 0 for this port alone.
head+=(--ray-client-server-port=$((10000 + SLURM_JOB_ID % 10000)))
head+=(--temp-dir="/tmp/ray-$SLURM_JOB_ID")
# Its own home holds the file that stops Ray from asking cloud metadata addresses where it is.
ray_home=$(mktemp -d)
echo 'provider: {type: local}' > "$ray_home/ray_bootstrap_config.yaml"
HOME=$ray_home setsid "${start[@]}" "${head[@]}" &
head_process=$!
trap 'kill -KILL -- "-$head_process" || true; rm -rf "$ray_home"' EXIT
until ray health-check --address="$address" 2>/dev/null; do kill -0 "$head_process"; sleep 1; done
if [ "$SLURM_JOB_NUM_NODES" -gt 1 ]; then
  others=$((SLURM_JOB_NUM_NODES - 1))
  # From Slurm 22.05 to 23.02, srun does not inherit --cpus-per-task.
  srun --nodes="$others" --ntasks="$others" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    --exclude="$SLURMD_NODENAME" "${start[@]}" --address="$address" &
fi

for _ in 1 2 3; do
  paceline train "$@" --out "$run" --address "$address" --or-resume &
  driver=$!
  # Five minutes before the time limit: save, then queue again.
  trap 'kill -TERM "$driver"; wait "$driver" || scontrol requeue "$SLURM_JOB_ID"; exit' USR1
  # Cancelled or preempted: save. Slurm itself requeues a job that it has preempted.
  trap 'kill -TERM "$driver"; wait "$driver"; exit' TERM
  code=0
  wait "$driver" || code=$?
  # Only a driver that a signal killed is started again. Any other has said why it ended.
  [ "$code" -gt 130 ] || break
done
exit "$code"
