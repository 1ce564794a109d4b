"""Which benchmarks there are, what each needs, and its target."""

import importlib.util
import sys
from dataclasses import dataclass, field
from typing import Any

from paceline.bench.children import call_in_child
from paceline.bench.rows import Options
from paceline_base.errors import InputError
from paceline_base.names import did_you_mean, fold_name
from paceline_services.system import machine

_EXTRAS = {
    "ale_py": "atari",
    "dm_control": "dmc",
    "metaworld": "metaworld",
    "cpprb": "bench",
    "tree": "bench",  # dm_tree and pyarrow stand for RLlib's own requirements.
    "pyarrow": "bench",
    "torchrl": "bench",
    "stable_baselines3": "bench",
    "envpool": "bench",
}
_ATARI, _MUJOCO = ("ale_py",), ("dm_control", "metaworld")
_DMC = ("dm_control",)
_COLLECTORS, _ENVPOOL = ("stable_baselines3", "torchrl"), ("envpool",)
_SEPARATE_PEER = "the faster peer, on separate CartPoles"
_PER_CORE = "batches_per_core_second"


@dataclass(frozen=True)
class Benchmark:
    function: str
    baseline: str
    target: float | None
    needs: tuple[str, ...] = ()
    arguments: dict[str, Any] = field(default_factory=dict)
    judged_by: str = "ratio"  # The figure of its row that the target is for.
    cuda_target: float | None = None

    @property
    def uses_device(self) -> bool:
        return self.function.startswith(("updates:", "strong_updates:", "compiling:"))


def _update(function: str, **arguments: bool) -> Benchmark:
    """Returns the benchmark of a learner's update, which has a target only on a GPU."""
    return Benchmark(function, "textbook update", None, arguments=arguments, cuda_target=3.0)


BENCHMARKS = {
    "update-drqv2": _update("updates:drqv2"),
    "update-taco": _update("updates:drqv2", taco=True),
    "update-taco-fused": _update("updates:drqv2", taco=True, fused=True),
    "update-rainbow": _update("updates:rainbow"),
    "update-simtpr": _update("updates:simtpr"),
    "update-mrq": _update("strong_updates:mrq"),
    "update-mrq-states": _update("strong_updates:mrq", pixels=False),
    "update-sac": _update("strong_updates:sac"),
    "update-sac-states": _update("strong_updates:sac", pixels=False),
    "update-btr": _update("strong_updates:btr"),
    "update-r2d2": _update("strong_updates:r2d2"),
    "update-fast": Benchmark("updates:fast", "the `cpu` preset's networks", 3.0),
    "allocator": Benchmark("allocator:gain", "textbook update, glibc's defaults", None),
    "replay-raw": Benchmark("sampling:against_cpprb", "cpprb", 1.5, (*_ATARI, "cpprb")),
    "replay-compressed": Benchmark(
        "sampling:against_cpprb", "cpprb", 1.1, (*_ATARI, "cpprb"), {"compress": True}
    ),
    "replay-growth": Benchmark("sampling:growth", "logarithmic growth", 1, _ATARI),
    "replay-sequences": Benchmark("sequences:against_torchrl", "TorchRL", 2, (*_ATARI, "torchrl")),
    "shard-chunk": Benchmark("shard_calls:shard_cpu", "Ray's call", 5, _ATARI, {"unit": "chunks"}),
    "shard-draw": Benchmark("shard_calls:shard_cpu", "Ray's call", None, _ATARI, {"unit": "draws"}),
    "actor-atari": Benchmark("acting:atari", "Gymnasium's wrappers", 2, _ATARI),
    "collect-separate": Benchmark(
        "collecting:cartpole", _SEPARATE_PEER, 1.2, _COLLECTORS, {"is_vector": False}
    ),
    "collect-vector": Benchmark(
        "collecting:cartpole", _SEPARATE_PEER, 6, _COLLECTORS, {"is_vector": True}
    ),
    "collect-vector-peer": Benchmark(
        *("collecting:cartpole", "Stable-Baselines3, on the same simulator", 2, _COLLECTORS),
        {"is_vector": True, "peers_take_vector": True},
    ),
    "collect-envpool": Benchmark(
        "collecting:envpool_cheetah", "EnvPool, with no policy", 0.75, _ENVPOOL
    ),
    "collect-dmc-states": Benchmark(
        "collecting:dmc_cheetah", "dm_control, with no policy", 1, _DMC, {"pixels": False}
    ),
    "collect-dmc-pixels": Benchmark(
        *("collecting:dmc_cheetah", "dm_control and our draft renderer, with no policy", None),
        *(_DMC, {"pixels": True}),
    ),
    "collect-pong": Benchmark(
        "collecting:pong", "EnvPool, with no policy", 0.8, (*_ATARI, *_ENVPOOL)
    ),
    "collect-through-ray": Benchmark("runs:free_running", "the target", 1),
    "render-fast": Benchmark("rendering:render", "stock", 2, _MUJOCO, {"quality": "fast"}),
    "render-draft": Benchmark("rendering:render", "stock", 15, _MUJOCO, {"quality": "draft"}),
    "render-tiles": Benchmark("tiles:against_lone_frames", "a context for each", 1, _DMC),
    "end-to-end-rllib": Benchmark("runs:against_rllib", "RLlib", 3, (*_ATARI, "tree", "pyarrow")),
    "end-to-end-serial": Benchmark("runs:against_serial", "serial, one core", 1.2, _ATARI),
    "overhead-rainbow": Benchmark("runs:overhead", "the limit", 1, _ATARI, {"agent": "rainbow"}),
    "overhead-drqv2": Benchmark("runs:overhead", "the limit", 1, _DMC, {"agent": "drqv2"}),
    "feed-rainbow": Benchmark(
        "runs:feed", "no waiting", 1500, _ATARI, {"agent": "rainbow"}, _PER_CORE
    ),
    "feed-drqv2": Benchmark("runs:feed", "no waiting", 1000, _DMC, {"agent": "drqv2"}, _PER_CORE),
    "feed-bytes": Benchmark("rehearsal:feed_bytes", "no frame cache", 100, _DMC),
    "feed-torchrl": Benchmark("feeding:against_torchrl", "TorchRL", 5, (*_ATARI, "torchrl")),
    "rehearsal-drqv2": Benchmark(
        "rehearsal:rehearsal", "the update alone", 0.95, _DMC, {"agent": "drqv2"}
    ),
    "rehearsal-rainbow": Benchmark(
        "rehearsal:rehearsal", "the update alone", 0.9, _ATARI, {"agent": "rainbow"}
    ),
    "actors-64": Benchmark("scaling:actors", "linear scaling", 0.9, _ATARI, {"count": 64}),
    "control-plane": Benchmark("scaling:control_plane", "one core", 1),
    "inference-server": Benchmark("scaling:inference", "local inference", 1, _ATARI),
    "first-update": Benchmark("compiling:first_update", "a cold cache", None),
    "help": Benchmark("startup:help_seconds", "the limit", 1),
}


def _missing_extras(benchmark: Benchmark) -> set[str]:
    return {_EXTRAS[name] for name in benchmark.needs if importlib.util.find_spec(name) is None}


def _install_advice(extras: set[str]) -> str:
    return f"In Paceline's checkout, run: pip install '.[{','.join(sorted(extras))}]'"


def choose(names: list[str], options: Options) -> list[str]:
    """Returns the named benchmarks, or with no names all that can run here. Those that cannot are
    named on stderr."""
    known, chosen = {fold_name(name): name for name in BENCHMARKS}, []
    for name in names:
        if fold_name(name) not in known:
            hint = did_you_mean(name, known)
            raise InputError(f"Unknown benchmark {name!r}.{hint} See `paceline bench --list`.")
        chosen.append(known[fold_name(name)])
    runnable = []
    for name in dict.fromkeys(chosen or BENCHMARKS):
        if options.device == "cuda" and not BENCHMARKS[name].uses_device:
            if names:
                raise InputError(f"{name} runs on the CPU. Drop --device cuda.")
        elif missing := _missing_extras(BENCHMARKS[name]):
            problem = f"{name} needs packages that are not installed. {_install_advice(missing)}"
            if names:
                raise InputError(problem)
            print(f"Left out: {problem}", file=sys.stderr)
        else:
            runnable.append(name)
    return runnable


def measure(name: str, options: Options) -> dict[str, Any]:
    """Runs a benchmark in a process of its own, since allocator, thread and GL settings last."""
    benchmark = BENCHMARKS[name]
    row = call_in_child(benchmark.function, options=options, **benchmark.arguments)
    target = benchmark.cuda_target if options.device == "cuda" else benchmark.target
    within_limits = row.pop("within_limits", True)
    met = (
        None
        if target is None or options.quick
        else row[benchmark.judged_by] >= target and within_limits
    )
    return {
        "name": name,
        **row,
        "against": benchmark.baseline,
        "target": target,
        "judged_by": benchmark.judged_by,
        "met": met,
        "quick": options.quick,
        "hardware": machine.hardware(),
        "versions": machine.versions(),
    }
