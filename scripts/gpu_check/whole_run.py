"""The default command on a real simulator, through Ray and Redis, cut short once it has a pace."""

import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import Any

from paceline.bench.paced_run import paced_run
from paceline.bench.rows import Options
from paceline_services.records.directory import Status

TASKS = {"run-dmc": "dmc:cheetah_run", "run-atari": "atari:MsPacman"}
_SECONDS, _PROFILE_SECONDS = 45, 10
_TINY_SECONDS, _TINY_PROFILE_SECONDS = 4, 1
_PROFILE_ROWS = 25
NO_VIDEO = {"eval.video": False}  # The bundle has no ffmpeg.
TINY = {
    "preset": "paper",
    "actors": "auto",
    "learner.batch_size": 4,
    "learner.rank_states": 4,
    "agent.hidden_size": 16,
    "replay.samples_per_insert": 2,
    "replay.warmup_steps": 100,
    "replay.capacity": 5000,
    "eval.episodes": 1,
    "eval.at_start": False,
    "env.max_episode_frames": 200,
}


class _Probes:
    """Once the run has settled, it samples the GPU's load, and the learner's Python stacks."""

    def __init__(self, options: Options, folder: Path) -> None:
        self._options, self._stacks = options, folder / "stacks.txt"
        self._seconds = _TINY_SECONDS if options.quick else _SECONDS
        self._profile_seconds = _TINY_PROFILE_SECONDS if options.quick else _PROFILE_SECONDS
        self._first_status: Status | None = None
        self._settled: list[Status] = []
        self._profiler: subprocess.Popen[str] | None = None
        self._load_sampler: subprocess.Popen[str] | None = None

    def is_over(self, status: Status) -> bool:
        self._first_status = self._first_status or status
        seconds = status["wall_seconds"] - self._first_status["wall_seconds"]
        if seconds > self._seconds / 2:
            if not self._settled:
                self._start(next(w["pid"] for w in status["workers"] if w["role"] == "learner"))
            self._settled.append(status)
        is_profiled = self._profiler is None or self._profiler.poll() is not None
        if is_over := seconds > self._seconds and len(self._settled) > 1 and is_profiled:
            self.close()
        return is_over

    def _start(self, learner_pid: int) -> None:
        piped: dict[str, Any] = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
            "text": True,
        }
        if profiler := shutil.which("py-spy"):
            command = [profiler, "record", "--nonblocking", "--format=raw", f"--pid={learner_pid}"]
            command += [f"--duration={self._profile_seconds}", f"--output={self._stacks}"]
            self._profiler = subprocess.Popen(command, **piped)
        if self._options.device == "cuda" and shutil.which("nvidia-smi"):
            command = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]
            self._load_sampler = subprocess.Popen([*command, "--id=0", "--loop-ms=200"], **piped)

    def close(self) -> None:
        for process in filter(None, (self._profiler, self._load_sampler)):
            process.terminate()

    def figures(self) -> dict[str, Any]:
        lines = self._load_sampler.communicate()[0].split() if self._load_sampler else []
        loads = [int(line) / 100 for line in lines if line.isdecimal()]
        found = {"gpu_busy": fmean(loads) if loads else None, "profile": self._profile()}
        if len(self._settled) < 2:  # A fast run may be over sooner.
            return found
        first, last = self._settled[0], self._settled[-1]
        seconds = last["wall_seconds"] - first["wall_seconds"]
        return found | {
            f"settled_{unit}_per_second": (last[unit] - first[unit]) / seconds
            for unit in ("updates", "frames")
        }

    def _profile(self) -> dict[str, float] | str:
        """Returns the share of samples in each innermost line, or why there are no samples."""
        if not self._stacks.exists():
            return self._profiler.communicate()[0] if self._profiler else "py-spy is not installed"
        samples = Counter[str]()
        for line in self._stacks.read_text().splitlines():
            stack, _, count = line.rpartition(" ")
            samples[stack.rpartition(";")[2]] += int(count)
        return {place: n / samples.total() for place, n in samples.most_common(_PROFILE_ROWS)}


def check(options: Options, part: str) -> dict[str, Any]:
    settings = {"task": TASKS[part], **NO_VIDEO, **(TINY if options.quick else {})}
    if options.device == "cpu":  # On a GPU these are the defaults, which is what is checked.
        settings |= {"learner.device": "cpu", "preset": "paper", "actors": "auto"}
    with tempfile.TemporaryDirectory() as folder:
        probes = _Probes(options, Path(folder))
        try:
            found = paced_run(settings | {"out": Path(folder, "run")}, probes.is_over)
        finally:
            probes.close()
        found |= probes.figures()
    rate = found.get("settled_updates_per_second", found["updates_per_second"])
    load = "" if found["gpu_busy"] is None else f", GPU {found['gpu_busy']:.0%} busy"
    summary = (
        f"{rate:.1f} updates/s with {found['actors']} actors, limited by {found['bottleneck']}"
        f"{load} ({found['update_path']}, {found['feed']})"
    )
    is_fast = options.device == "cpu" or found["update_path"] == "compiled and captured"
    passed = is_fast and not found["restarts"]
    problem = f"{summary}, after {found['restarts']} restarts"
    return found | ({"summary": summary} if passed else {"problem": problem})
