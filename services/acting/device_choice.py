"""Decides on which device a policy acts, by trying it there."""

import logging
import time
from statistics import median

import numpy as np
import torch

from learner.hardware.tuning import one_thread
from learner.player import Player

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


def is_slow_on_cpu(player: Player, rows: int) -> bool:
    """Returns whether passes of so many rows take one CPU thread long enough to try a GPU."""
    return pass_seconds(player, rows) > rows * _CHEAP_SECONDS_PER_ROW


def move_if_faster(player: Player, device: torch.device, rows: int) -> None:
    """Moves a player from the CPU if passes of so many rows are at least twice as fast there."""
    on_cpu = pass_seconds(player, rows)
    if problem := move_if_able(player, device):
        log.warning("Evaluation stays on the CPU: %s.", problem)
    elif _LEAST_GAIN * pass_seconds(player, rows) > on_cpu:
        player.move_to(_CPU)
