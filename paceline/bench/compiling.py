"""The seconds to a learner's first compiled update, with the compiler's cache empty and full."""

import os
import tempfile
from typing import Any

from paceline.bench.children import call_in_child
from paceline.bench.rows import Options, Rates


def time_first_update(options: Options, cache: str, seed: int) -> dict[str, Any]:
    """Makes one DrQ-v2 update at the `paper` settings, in a process that has compiled nothing."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
    from paceline.bench.learners import CHEETAH, paper_plan
    from paceline_learner.hardware.compiler_cache import graphs_compiled_anew
    from paceline_learner.hardware.tuning import prepare_device
    from paceline_learner.learner import Learner
    from paceline_learner.random_batches import random_batch
    from paceline_services.system import machine

    device = prepare_device(options.device, options.threads or machine.core_count())
    small = {"learner.batch_size": 4, "agent.hidden_size": 16} if options.quick else {}
    plan = paper_plan(CHEETAH, "none", {"learner.compile": True, **small})
    learner = Learner(plan, CHEETAH, device, seed)
    learner.update({"agent": random_batch(CHEETAH, plan.requests(1)["agent"], device)}, 0, 1.0)
    found = {"seconds": learner.first_update_seconds, "update_path": learner.update_path}
    return found | {"graphs_compiled": graphs_compiled_anew()}


def first_update(options: Options) -> dict[str, Any]:
    """The second learner has another seed, as a sweep's next run would."""
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (
            call_in_child("compiling:time_first_update", options, cache=cache, seed=seed)
            for seed in range(2)
        )
    return Rates([60 / warm["seconds"]], [60 / cold["seconds"]]).row(
        "starts/min",
        cold=cold,
        warm=warm,
        update_path=warm["update_path"],
        note=f"{warm['seconds']:.1f} s warm against {cold['seconds']:.1f} s cold",
    )
