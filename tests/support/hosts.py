"""Runs commands on the hosts of two_hosts.sh, or starts a script in namespaces of its own."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from runs import Command, wait_until

HEAD, WORKER = "10.77.0.2", "10.77.0.3"
SUPPORT = Path(__file__).parent
BIN = Path(sys.executable).parent


def in_namespaces(setting, folder, script, *arguments, **options):
    """There is no route out, and no process outside can be seen, so `ray stop` reaches none."""
    kept = "--preserve-env=PYTHONPATH,ONE_WAY_DELAY_MS"
    root = [] if os.geteuid() == 0 else ["sudo", "-n", kept]
    namespaces = ["unshare", "-n", "-m", "-p", "-u", "-f", "--mount-proc", "--kill-child"]
    program = [*root, *namespaces, "bash", SUPPORT / setting, folder]
    with Command(
        sys.executable, SUPPORT / script, folder, *arguments, program=program, **options
    ) as inside:
        output = inside.finish().stdout
    assert "walk-through complete" in output
    return output


def run(*command, code=0):
    print("$", *command, flush=True)
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr * bool(code)


def over_ssh(folder, host, *words):
    ssh = ["ssh", "-i", folder / "key", "-o", "StrictHostKeyChecking=no", "-o", "LogLevel=ERROR"]
    return [*ssh, f"root@{host}", shlex.join(map(str, words))]


def until_status(directory, condition, what, process=None, seconds=240):
    def met():
        assert process is None or process.poll() is None, f"the run ended before {what}"
        try:
            status = json.loads((directory / "status.json").read_text())
        except FileNotFoundError:
            return None
        return condition(status) and status

    print("waiting for", what, flush=True)
    return wait_until(met, what, seconds)


def workers_of(status, role):
    return [worker for worker in status["workers"] if worker["role"] == role]
