"""A real run whose actors take turns, many to a process. Each is polled and paced on its own."""

from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import gymnasium
import numpy as np

from paceline.bench.rows import Options

_PROCESSES = 4
_SECONDS = 60.0


class Still(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        return np.zeros(2, np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        return np.zeros(2, np.float32), 0.0, False, False, {}


def crowded_run(options: Options, settings: dict[str, Any]) -> dict[str, float]:
    from paceline.bench.runs import steady_state
    from paceline_services.distributed.starting.runtime import local_ray

    with local_ray():  # It must be the first to import Ray.
        import ray

        from paceline.bench.crowd_process import Crowd
        from paceline_services.distributed.supervising.worker import Worker

        remote: Any = ray.remote(num_cpus=0, enable_task_events=False)(Crowd)  # type: ignore[call-overload]
        crowds = [remote.remote() for _ in range(_PROCESSES)]

        class Emulated(Worker):
            def _start(self, assignment: Any) -> Any:
                if self.role != "actor":
                    return super()._start(assignment)
                (crowd := crowds[self.index % _PROCESSES]).add.remote(assignment)
                return SimpleNamespace(
                    poll=SimpleNamespace(remote=partial(crowd.poll.remote, self.index))
                )

            def kill(self) -> None:
                if self.role != "actor":
                    super().kill()

        with (
            patch("paceline_services.distributed.supervising.fleet.Worker", Emulated),
            patch(
                "paceline_services.distributed.starting.placement.Placement.has_room",
                lambda *_: True,
            ),
        ):
            return steady_state(options, "drqv2", settings | {"actor.cpus": 0}, _SECONDS)
