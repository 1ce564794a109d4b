#!/usr/bin/env bash
# From the checkout's root, after `make install`, on a file system that the nodes share:
#   sbatch deploy/slurm.sh runs/walker dmc:walker_run --aux taco --actors 32
# The first node holds the learner. A job that is requeued resumes the run.
#SBATCH --job-name=paceline
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --gpus-per-node=1
#SBATCH --time=24:00:00
#SBATCH --signal=B:TERM@300
#SBATCH --requeue
set -euo pipefail

run=${1:?usage: sbatch deploy/slurm.sh RUN TASK [ARGUMENT...]}
shift
export PATH="${PACELINE_VENV:-$PWD/.venv}/bin:$PATH"
export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN

head=$(hostname)
address=$head:$((20000 + SLURM_JOB_ID % 10000))
start=(ray start --block --num-cpus="$SLURM_CPUS_PER_TASK")
# Its own home holds the file that stops Ray from asking cloud metadata addresses where it is.
ray_home=$(mktemp -d)
trap 'rm -rf "$ray_home"' EXIT
echo 'provider: {type: local}' > "$ray_home/ray_bootstrap_config.yaml"
HOME=$ray_home "${start[@]}" --head --port="${address#*:}" --include-dashboard=false &
head_process=$!
until ray health-check --address="$address" 2>/dev/null; do kill -0 "$head_process"; sleep 1; done
if [ "$SLURM_JOB_NUM_NODES" -gt 1 ]; then
  others=$((SLURM_JOB_NUM_NODES - 1))
  srun --nodes="$others" --ntasks="$others" --exclude="$head" "${start[@]}" --address="$address" &
fi

if [ -e "$run/config.yaml" ]; then
  paceline resume "$run" --address "$address" &
else
  paceline train "$@" --out "$run" --address "$address" &
fi
driver=$!
# Five minutes before the limit: save, then queue again.
trap 'kill -TERM "$driver"; wait "$driver" || scontrol requeue "$SLURM_JOB_ID"; exit' TERM
wait "$driver"
