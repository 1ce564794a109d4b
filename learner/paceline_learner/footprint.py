"""Finds the GPU memory that a learner needs, by one update on tensors that have no values."""

import logging
import weakref
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental import _config as shape_config
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from paceline_learner.hardware.gpu_share import UNMEASURED, Footprint
from paceline_learner.learner import Learner
from paceline_learner.optimize import parameters_of
from paceline_learner.plan import LearnerPlan
from paceline_learner.random_batches import random_batch
from paceline_replay.datasets.demonstrations import Demonstration, Demonstrations
from paceline_replay.spec import EnvSpec

log = logging.getLogger(__name__)
_aten, _META = torch.ops.aten, torch.device("meta")


class _LiveBytes(TorchDispatchMode):
    """Counts the memory of the meta tensors that are made within it. They all read as zeros."""

    def __init__(self) -> None:
        super().__init__()
        self.peak = 0
        self._sizes: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if args and isinstance(first := args[0], Tensor) and first.is_meta:
            if func is _aten._local_scalar_dense.default:
                return torch.zeros((), dtype=first.dtype).item()
            if func is _aten._to_copy.default and kwargs.get("device") == torch.device("cpu"):
                return torch.zeros(first.shape, dtype=kwargs.get("dtype", first.dtype))
            if func is _aten.bincount.default:
                return first.new_empty(args[2:3] or 1)
        result = func(*args, **kwargs)
        made = _storages(tree_leaves(result)) - _storages(tree_leaves((args, kwargs)))
        if made:
            self._sizes.update({storage: storage.nbytes() for storage in made})
            self.peak = max(self.peak, sum(self._sizes.values()))
        return result


class _FusedAttention(TorchFunctionMode):
    """Takes a GPU's attention, which unlike the meta device's keeps no weight for each pair."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        is_attention = func is functional.scaled_dot_product_attention and len(args) > 2
        if is_attention and args[0].is_meta and args[0].dim() == 4:
            return _aten._scaled_dot_product_efficient_attention(*args[:3], None, True)[0]
        return func(*args, **kwargs or {})


@dataclass(frozen=True)
class _BlankDemonstration:
    """Stands for the data of an agent that goes through whole episodes."""

    spec: EnvSpec
    rows: slice

    def actions(self) -> np.ndarray:
        return np.zeros((self.rows.stop, *self.spec.action_shape), self.spec.action_dtype)

    def observations(self) -> np.ndarray:
        return np.zeros((self.rows.stop, *self.spec.observation_shape), np.uint8)


def _storages(values: Iterable[Any]) -> set[torch.UntypedStorage]:
    return {v.untyped_storage() for v in values if isinstance(v, Tensor) and v.is_meta}


def _bytes_of(tensors: Iterable[Tensor]) -> int:
    return sum(storage.nbytes() for storage in _storages(tensors))


def _update_bytes(learner: Learner, plan: LearnerPlan, spec: EnvSpec) -> int:
    def drop_gradients(optimizer: torch.optim.Optimizer, *_: object) -> None:
        optimizer.zero_grad()  # Fused Adam has no meta kernel, and makes no temporaries.

    episode = cast(Demonstration, _BlankDemonstration(spec, slice(0, 2)))
    requests = plan.requests(1, measures_rank=False)
    batches = {n: random_batch(spec, r, _META, plan.schema(spec)) for n, r in requests.items()}
    with ExitStack() as trial:
        for optimizer in learner.optimizers.values():
            trial.enter_context(optimizer.register_step_pre_hook(drop_gradients))
        trial.enter_context(cast(Any, shape_config).patch(meta_nonzero_assume_all_nonzero=True))
        trial.enter_context(_FusedAttention())
        trial.enter_context(live := _LiveBytes())
        try:
            learner.agent.use_data(Demonstrations([episode], 2))
            learner.update(batches, 0, 1.0)
        except Exception as error:  # A user's update may need real values.
            log.info("The GPU memory that an update needs is known only in part: %r", error)
    return live.peak


def measure_footprint(plan: LearnerPlan, spec: EnvSpec) -> Footprint:
    """Returns a learner's size on a GPU. It needs no GPU, and hardly any memory."""
    # The meta device has no autocast. Half of float32's size is the least that bfloat16 takes.
    share = 0.5 if plan.learner.bf16 else 1
    plan = replace(plan, learner=plan.learner.model_copy(update={"compile": False, "bf16": False}))
    with torch.random.fork_rng(devices=[]):
        try:
            learner = Learner(plan, spec, _META, 0)
        except Exception as error:  # The real learner will say so, if the fault is its own too.
            log.info("The GPU memory that the learner needs is not known: %r", error)
            return UNMEASURED
        update_bytes = int(share * _update_bytes(learner, plan, spec))
    moments_bytes = 2 * sum(_bytes_of(parameters_of(each)) for each in learner.optimizers.values())
    networks_bytes = _bytes_of([*learner.modules.parameters(), *learner.modules.buffers()])
    policy_bytes = _bytes_of(learner.agent.acting.state_dict().values())
    return Footprint(networks_bytes + moments_bytes, update_bytes, policy_bytes)
