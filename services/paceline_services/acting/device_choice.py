"""Decides on which device a policy acts, by trying it there."""

import logging
import time
from collections.abc import Callable
from statistics import median

import numpy as np
import torch

from paceline_base.errors import InputError
from paceline_learner.hardware.tuning import one_thread
from paceline_services.acting.player import Player

log = logging.getLogger(__name__)
_CPU = torch.device("cpu")
# Every pass on the learner's GPU interrupts its updates, so a pass that is cheap stays on the CPU.
_CHEAP_SECONDS_PER_ROW = 0.005
_LEAST_GAIN = 2.0
_TIMED_PASSES = 5


def pass_seconds(player: Player, rows: int, passes: int = _TIMED_PASSES) -> float:
    """Returns the median time of a pass, after a first one. The player's state is kept."""
    blank = np.zeros((rows, *player.policy.spec.observation_shape), np.uint8)
    before, seconds = player.state(), list[float]()
    try:
        with one_thread():
            for _ in range(1 + passes):
                player.begin_episodes()  # A policy that plans several steps must plan each time.
                started = time.perf_counter()
                player.observe(player.exploit(blank), [0.0] * rows)
                seconds.append(time.perf_counter() - started)
    finally:
        player.restore(before)
    return median(seconds[1:])


def move_if_able(player: Player, device: torch.device) -> str | None:
    """Moves the player, unless its policy cannot act there. Then it returns what went wrong.

    A user's own `act` may suppose that its tensors are on the CPU.
    """
    if device == _CPU:
        return None
    try:
        player.move_to(device)
        pass_seconds(player, rows=2, passes=1)
    except (RuntimeError, TypeError) as error:
        player.move_to(_CPU)
        cause = str(error).strip().partition("\n")[0]
        return f"{type(player.policy).__name__} cannot act on {device} ({cause})"
    return None


def move_or_refuse(player: Player, device: torch.device, setting: str) -> None:
    """Moves the player to the device that a setting, such as `actor.device`, asks for."""
    if problem := move_if_able(player, device):
        raise InputError(f"{problem}. Use {setting}=cpu, or `numpy(force=True)` in its `act`.")


def move_if_faster(player: Player, open_gpu: Callable[[], torch.device], rows: int) -> None:
    """Moves a player to the GPU if passes of so many rows are slow, and twice as fast there.

    `open_gpu` is called only for a slow policy, since a CUDA context takes time and memory.
    """
    on_cpu = pass_seconds(player, rows)
    if on_cpu <= rows * _CHEAP_SECONDS_PER_ROW:
        return
    if problem := move_if_able(player, open_gpu()):
        log.warning("Evaluation stays on the CPU: %s.", problem)
    elif _LEAST_GAIN * pass_seconds(player, rows) > on_cpu:
        player.move_to(_CPU)
