"""MR.Q, SAC, BTR and R2D2 against their textbook updates, with the published encoders."""

from collections.abc import Callable
from typing import Any

import torch

from paceline.bench.learners import CHEETAH, CHEETAH_STATES, MS_PACMAN, paper_plan
from paceline.bench.rows import Options
from paceline.bench.textbook.btr import TextbookBtr
from paceline.bench.textbook.mrq import TextbookMrq
from paceline.bench.textbook.r2d2 import TextbookR2d2
from paceline.bench.textbook.sac import TextbookSac
from paceline.bench.updates import bench_device, compare_updates
from paceline_learner.device_batch import DeviceBatch
from paceline_learner.learner import Learner
from paceline_learner.random_batches import random_batch
from paceline_replay.spec import EnvSpec


def _against_textbook(
    options: Options,
    agent: str,
    spec: EnvSpec,
    textbook_update: Callable[[DeviceBatch], object],
    encoder: str | None = None,
    cpu_batch_size: int | None = None,
    cpu_calls: int = 1,
) -> dict[str, Any]:
    """Times an agent's update at its `paper` settings, and on a CPU at any `cpu_batch_size`."""
    device, changes = bench_device(options), dict[str, Any]()
    if size := 2 if options.quick else cpu_batch_size if device.type == "cpu" else None:
        changes["learner.batch_size"] = size
    plan = paper_plan(
        spec, "none", changes | ({"agent.encoder": encoder} if encoder else {}), agent
    )
    learner = Learner(plan, spec, device, 0)
    batch = random_batch(spec, plan.requests(1)["agent"], device, plan.schema(spec))
    plain = type(batch)({k: v.contiguous() for k, v in batch.states.items()}, batch.columns)
    row = compare_updates(
        options,
        lambda: learner.update({"agent": batch}, 0, 0.5),
        lambda: textbook_update(plain),
        cpu_calls,
    )
    return row | {"update_path": learner.update_path, "note": f"batch {plan.learner.batch_size}"}


def mrq(options: Options, pixels: bool = True) -> dict[str, Any]:
    """An update is one step of the encoder, and one of the critic and the actor."""
    spec, shape = (CHEETAH, (9, 84, 84)) if pixels else (CHEETAH_STATES, (17,))
    with bench_device(options):
        textbook = TextbookMrq(shape, spec.action_size, discrete=False)

    def update(batch: DeviceBatch) -> None:
        textbook.encoder_step(batch)
        textbook.value_and_policy_step(batch)

    return _against_textbook(
        options, "mrq", spec, update, "mrq-cropped", cpu_calls=1 if pixels else 3
    )


def sac(options: Options, pixels: bool = True) -> dict[str, Any]:
    """Times SAC, or from pixels DrQ, in pairs of updates: its actor steps in one of each two."""
    spec, kind, inputs = (CHEETAH, "drq", 9) if pixels else (CHEETAH_STATES, "states", 17)
    with bench_device(options):
        textbook = TextbookSac(kind, inputs, spec.action_size)

    def update(batch: DeviceBatch) -> None:
        step = (batch.actions[:, 0], batch.rewards[:, 0], batch.states[1], batch.terminal)
        textbook.update(batch.states[0], *step)

    size = 128 if pixels else None
    return _against_textbook(options, "sac", spec, update, "drq-cropped", size, cpu_calls=2)


def btr(options: Options) -> dict[str, Any]:
    with bench_device(options):
        textbook = TextbookBtr(4, MS_PACMAN.action_size)

    def update(batch: DeviceBatch) -> None:
        steps = (batch.actions[:, 0], batch.rewards, batch.states[3], batch.terminal)
        textbook.update(batch.states[0], *steps, torch.ones_like(batch.rewards[:, 0]))

    return _against_textbook(options, "btr", MS_PACMAN, update)


def r2d2(options: Options) -> dict[str, Any]:
    with bench_device(options):
        textbook = TextbookR2d2(4, MS_PACMAN.action_size)

    def update(batch: DeviceBatch) -> None:
        textbook.update(batch, torch.ones_like(batch.rewards[:, 0]))

    return _against_textbook(options, "r2d2", MS_PACMAN, update)
