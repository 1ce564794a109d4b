"""rank_faults.py FOLDER RANK SIZE DEVICE: the fast path goes wrong on the last learner alone."""

import sys
from functools import partial

import torch
from small_learners import batches_for, make_learner, replaying
from torch.distributed import FileStore

from paceline_learner import acceleration, ranks


def failing_at_once(loss):
    raise RuntimeError("no compiler here")


def failing_after_a_message(loss):
    def broken(*arguments):
        loss(*arguments)
        raise RuntimeError("a kernel is missing")

    return broken


def failing_in_the_backward_pass(loss):
    def fail(_):
        raise RuntimeError("out of memory")

    def broken(*arguments):
        if not isinstance(result := loss(*arguments), dict):
            encoder = loss.__self__.acting.encoder
            hook = next(encoder.parameters()).register_hook(lambda _: fail(hook.remove()))
        return result

    return broken


def sending_one_more_message(loss):
    return lambda *arguments: (ranks.total(torch.zeros(3)), loss(*arguments))[1]


def failing_capture(work):
    with ranks.alone():
        work()
    raise RuntimeError("operation not permitted when stream is capturing")


def wrong_capture(work):
    replay, result = replaying(work)
    return lambda: (replay(), result.priorities.mul_(2)), result


COMPILERS = (failing_at_once, failing_after_a_message, failing_in_the_backward_pass)
FAULTS = {
    "none": (None, replaying),
    **{c.__name__: (c, None) for c in (*COMPILERS, sending_one_more_message)},
    "compiler alone": (failing_at_once, replaying),
    **{capture.__name__: (None, capture) for capture in (failing_capture, wrong_capture)},
}


def trained(compiler, capture, is_faulty):
    """The path that was chosen, and the weights after three updates."""
    acceleration.compile_loss = compiler if compiler and is_faulty else partial
    acceleration.capture_for = lambda _: capture if is_faulty else capture and replaying
    learner = make_learner("rainbow", "taco", prioritized=True, learner_options={"compile": True})
    for update in range(3):
        learner.update(batches_for(learner, seed=10 * update + ranks.group.rank), 0, 0.5)
    return learner.update_path, learner.weights_sha256()


if __name__ == "__main__":
    folder, rank, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    torch.set_num_threads(1)
    ranks.join(FileStore(f"{folder}/store"), rank, size, False, "lo")
    results = {name: trained(*fault, rank == size - 1) for name, fault in FAULTS.items()}
    torch.save(results, f"{folder}/{rank}.pt")
