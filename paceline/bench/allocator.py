"""What keeping freed memory is worth by itself, to the textbook DrQ-v2 update."""

from typing import Any

import torch

from paceline.bench.children import call_in_child
from paceline.bench.learners import CHEETAH, paper_plan
from paceline.bench.rows import Options, interleave, timed
from paceline.bench.updates import textbook_drqv2
from paceline_learner.hardware.allocator import keep_freed_memory
from paceline_learner.random_batches import random_batch


def textbook_rate(options: Options, keeps_memory: bool) -> float:
    torch.set_num_threads(options.threads or torch.get_num_threads())
    if keeps_memory:
        keep_freed_memory()
    plan = paper_plan(CHEETAH, "none", {"learner.batch_size": 4 if options.quick else 256})
    batch = random_batch(CHEETAH, plan.requests(1)["agent"], torch.device("cpu"))
    side = timed(textbook_drqv2(batch, taco=False), 1)
    side()
    return side()


def gain(options: Options) -> dict[str, Any]:
    """A new process for each round, since the setting cannot be undone."""
    return interleave(
        lambda: call_in_child("allocator:textbook_rate", options, keeps_memory=True),
        lambda: call_in_child("allocator:textbook_rate", options, keeps_memory=False),
        options.rounds_or(3),
        warmup_rounds=0,
    ).row("updates/s")
