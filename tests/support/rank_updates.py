"""rank_updates.py FOLDER RANK SIZE: updates every agent and objective on a part of one batch."""

import sys
from operator import itemgetter
from unittest.mock import patch

import torch
from small_learners import LIKE_BBF, batches_for, make_learner
from torch.distributed import FileStore
from torch.utils._pytree import tree_map

from paceline_learner import ranks
from paceline_learner.encoders.batch_norm import BatchNorm
from paceline_learner.objectives.registry import OBJECTIVES

LENGTHS = (3, 3, 3, 1, 2, 1)  # So the parts have different numbers of whole windows.
STILL = {"shift_pixels": 0, "intensity_noise": 0}
CASES = {
    **{aux: ("drqv2", aux, {}, {}) for aux in OBJECTIVES},
    **{agent: (agent, "none", {}, {}) for agent in ("bc", "td3bc", "cql", "iql")},
    "dt": ("dt", "none", {"dropout": 0, "warmup_updates": 1}, {}),
    "bc-transformer": ("bc-transformer", "none", {"dropout": 0, "mixture_modes": 2}, {}),
    "prise": ("prise", "none", {"dropout": 0}, {}),
    "flare": ("flare", "none", {}, {}),
    "fused": ("drqv2", "taco", {}, {"fused": True}),
    "joint": ("rainbow", "curl", {"max_gradient_norm": 0.01}, {"joint": True}),
    "rainbow": ("rainbow", "none", {"max_gradient_norm": 0.01}, {"prioritized": True}),
    "spr-agent": ("spr", "none", {"max_gradient_norm": 0.01}, {"prioritized": True}),
    "bbf": ("bbf", "none", LIKE_BBF | {"reset_every_updates": 1}, {"prioritized": True}),
    "drm": ("drm", "none", {"perturb_every_updates": 1, "dormant_threshold": 0.7}, {}),
    "mrq": ("mrq", "taco", {"target_every_updates": 1}, {"prioritized": True}),
    "dr-q": ("mrq", "none", {"debiased": True}, {"prioritized": True}),
    "sac": ("sac", "none", {"contrastive": True, "views": 2}, {}),
    "btr": ("btr", "none", {"max_gradient_norm": 0.01}, {"prioritized": True}),
    "r2d2": ("r2d2", "taco", {}, {"prioritized": True}),
    "fitted": ("rainbow", "taco", {"value_min": None, "value_max": None}, {"prioritized": True}),
    "normalised": ("sac", "taco", {"normalise_observations": True, "normalise_rewards": True}, {}),
    "batch-norm": ("drqv2", "none", {"encoder": "rank_updates:NormalisedEncoder"}, {}),
    "projector-norm": ("drqv2", "simtpr", {}, {"projector_batch_norm": True}),
}


class NormalisedEncoder(torch.nn.Sequential):
    """Shallow and smooth. On six images a ResNet magnifies rounding to several percent."""

    def __init__(self, shape):
        super().__init__(torch.nn.Conv2d(shape[0], 4, 4, 4), BatchNorm(4), torch.nn.Tanh())


def updated(case, rank=0, size=1, device="cpu"):
    """The changes to every weight and buffer, the losses, and this part's priorities."""
    agent, aux, agent_options, options = CASES[case]
    still = {key: 0 for key in STILL if key in OBJECTIVES.config_class(aux).model_fields}
    learner = make_learner(
        agent,
        aux,
        device,
        agent_options=STILL | agent_options,
        learner_options={"compile": False, "cuda_graph": False},
        **options | still,
    )
    # Adam would hide a gradient's scale, and blow up the rounding of a tiny one.
    for optimizer in learner.optimizers.values():
        for group in optimizer.param_groups:
            group["eps"], group["lr"] = 1.0, 0.05
    whole = [batches_for(learner, LENGTHS, seed) for seed in range(2)]
    before = tree_map(torch.clone, dict(learner.modules.state_dict()))
    if rank:
        torch.manual_seed(rank)
    part = itemgetter(slice(rank * len(LENGTHS) // size, (rank + 1) * len(LENGTHS) // size))
    with (  # The same draws for each window, whoever holds it. Rainbow's noise is left random.
        patch("torch.randn_like", lambda like: torch.full_like(like, 0.2)),
        patch("torch.rand", lambda shape, device: torch.full(shape, 0.7, device=device)),
    ):
        for batches in whole:
            parts = {name: type(b)(**tree_map(part, vars(b))) for name, b in batches.items()}
            priorities = learner.update(parts, 0, 0.6).priorities
    changes = {
        name: 1 * now - 1 * before[name] for name, now in learner.modules.state_dict().items()
    }
    return changes, learner.request_metrics().result(), priorities


def drifted(rank):
    """A buffer that a user's code sets from its own part of the batch."""
    learner = make_learner("rainbow", agent_options={"value_min": None, "value_max": None})
    learner.update(batches_for(learner, seed=rank), 0, 1.0)
    learner.agent.fitted_range.limit += rank
    learner.updates = 200
    learner.update(batches_for(learner, seed=rank), 0, 1.0)
    return learner.weights_sha256()


if __name__ == "__main__":
    folder, rank, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    on_cuda = sys.argv[4] == "cuda"
    torch.set_num_threads(1)
    if on_cuda:
        torch.cuda.set_device(rank)
        torch.backends.cudnn.allow_tf32 = False
    ranks.join(FileStore(f"{folder}/store"), rank, size, on_cuda, "lo")
    results = {case: updated(case, rank, size, sys.argv[4]) for case in CASES}
    torch.save(results | {"drifted": drifted(rank)}, f"{folder}/{rank}.pt")
