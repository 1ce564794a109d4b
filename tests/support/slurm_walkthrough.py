"""deploy/slurm.sh on a real Slurm of two nodes, under one_host.sh."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from hosts import run, until_status, workers_of
from runs import PACELINE, summary, wait_until
from scene import Scene

os.chdir(folder := Path(sys.argv[1]))
os.environ |= {"SLURM_CONF": str(folder / "slurm.conf"), "PACELINE_VENV": sys.prefix}
for name in ("state", "node1", "node2"):
    (folder / name).mkdir()
(folder / "slurm.conf").write_text(f"""
ClusterName=test
SlurmctldHost=machine
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
ReturnToService=2
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/controller.pid
SlurmdSpoolDir={folder}/%n
SlurmdPidFile={folder}/%n.pid
NodeName=node1 Port=17001 CPUs=2 RealMemory=8192
NodeName=node2 Port=17002 CPUs=2 RealMemory=8192
PartitionName=all Nodes=ALL Default=YES State=UP
""")
for daemon in (["slurmctld"], ["slurmd", "-N", "node1"], ["slurmd", "-N", "node2"]):
    with (folder / f"{daemon[-1]}.log").open("w") as log:
        subprocess.Popen([f"/usr/sbin/{daemon[0]}", "-D", *daemon[1:]], stdout=log, stderr=log)


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def submit():
    return run("sbatch", "--parsable", "job.sh", scene.run, *map(str, scene.arguments)).strip()


def until_state(job, state):
    wait_until(lambda: ask("squeue", "-h", "-t", "all", "-j", job, "-o", "%T") == state, state)


def until_on_both_nodes(old_driver=None):
    def is_so(status):
        is_new = status["driver_pid"] != old_driver
        return is_new and status["updates"] and workers_of(status, "relay")

    return until_status(scene.run, is_so, "an actor on the other node")["driver_pid"]


wait_until(lambda: ask("sinfo", "-h", "-o", "%D %T") == "2 idle", "Slurm")
(folder / "job.sh").write_text(
    run(PACELINE, "cluster", "config", "slurm", "--cpus", "2", "--gpus", "0")
)
scene = Scene(folder)
job = submit()
driver = until_on_both_nodes()

run("scancel", "--batch", "--signal=USR1", job)  # As before the time limit.
until_state(job, "PENDING")
assert summary(scene.run)["status"] == "interrupted"
run("scontrol", "update", f"JobId={job}", "StartTime=now")  # Slurm would wait two minutes.
os.kill(driver := until_on_both_nodes(driver), signal.SIGKILL)
until_on_both_nodes(driver)

run("scancel", job)
until_state(job, "CANCELLED")
assert summary(scene.run)["status"] == "interrupted"

scene.brake.unlink()
until_state(submit(), "COMPLETED")
assert (summary(scene.run)["status"], summary(scene.run)["frames"]) == ("finished", 6000)
print("walk-through complete")
