"""An actor's frames as tiles that are read back at once, against a context for each camera."""

from collections.abc import Callable
from typing import Any

import numpy as np

from paceline.bench.recordings import paper_env
from paceline.bench.rows import Options, interleave, timed
from paceline_actors.envs.env_list import EnvList
from paceline_actors.envs.factory import make_list
from paceline_actors.gl import prepare_gl, probe_gl
from paceline_actors.tasks import parse_task

TASK, ENVS = "dmc:cheetah_run", 8
Draw = Callable[[], list[np.ndarray]]  # Gives one (C, H, W) frame of each environment.


def cheetahs(count: int) -> EnvList:
    """Returns environments at the `paper` settings, each in a pose of its own."""
    envs = make_list(parse_task(TASK), paper_env(TASK), range(count))
    assert isinstance(envs, EnvList)
    envs.start()
    return envs


def as_tiles(envs: EnvList) -> Draw:
    return lambda: list(envs.singles.frames(list(range(len(envs)))))


def one_by_one(envs: EnvList) -> Draw:
    """Draws with dm_control's own renderer: a context and a read-back for each frame."""
    simulators: list[Any] = [*envs.singles.simulators]
    return lambda: [each.render_with_dm_control(84, 0).transpose(2, 0, 1) for each in simulators]


def against_lone_frames(options: Options) -> dict[str, Any]:
    prepare_gl()
    envs = cheetahs(count := 2 if options.quick else ENVS)
    ours, stock = as_tiles(envs), one_by_one(envs)
    error = float(np.abs(np.array(ours(), float) - stock()).max())
    calls = 1 if options.quick else 4
    rates = interleave(timed(ours, calls, count), timed(stock, calls, count), options.rounds_or(7))
    envs.close()
    return rates.row(
        "frames/s",
        renderer=str(probe_gl()),
        largest_pixel_error=error,
        note=f"{count} environments; largest pixel error {error:g}",
        within_limits=error == 0,
    )
