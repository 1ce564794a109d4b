"""Makes the networks of several learners train as one, whatever agent they belong to."""

import logging
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from paceline_learner import ranks
from paceline_learner.gradient_exchange import OverlappedExchange, average_in_place
from paceline_learner.state import Optimizers

log = logging.getLogger(__name__)
_CHECK_EVERY_UPDATES = 200


def _normalise_whole_batch(norm: Any, inputs: Tensor) -> Tensor:
    """Batch norm over all ranks. torch's SyncBatchNorm refuses a CPU."""
    if not norm.training:
        return type(norm).forward(norm, inputs)
    values, shape = inputs.float(), (-1, *[1] * (inputs.dim() - 2))
    variance, mean = torch.var_mean(values.contiguous(), (0, *range(2, inputs.dim())), correction=0)
    variances, means = ranks.whole_batch(variance[None], mean[None])
    mean = means.mean(0)
    variance = (variances + (means - mean).square()).mean(0)
    if norm.track_running_stats:
        count = ranks.group.size * inputs.numel() // len(mean)
        norm.num_batches_tracked += 1
        rate = 1 / norm.num_batches_tracked if norm.momentum is None else norm.momentum
        norm.running_mean.lerp_(mean.detach(), rate)
        norm.running_var.lerp_(variance.detach() * count / (count - 1), rate)
    values = (values - mean.view(shape)) * (variance + norm.eps).rsqrt().view(shape)
    if norm.affine:
        values = values * norm.weight.view(shape) + norm.bias.view(shape)
    return values.to(inputs.dtype)


class DataParallel:
    """Every `backward` ends with gradients averaged over the ranks, before anything clips them.

    On CPUs, gradients travel while the rest of the pass is computed. On GPUs they travel after it:
    a compiled pass gives all of its gradients at once, and a CUDA graph records no other thread.
    """

    def __init__(self, modules: nn.Module, optimizers: Optimizers) -> None:
        self._modules, self._optimizers = modules, optimizers
        self._numbers = {p: number for number, p in enumerate(modules.parameters())}
        self._reached: list[Any] = []
        link = ranks.group.cpu_link
        self._overlapped = OverlappedExchange(modules, link) if link else None
        self._checks = 0
        self._has_warned = False
        for parameter in self._numbers:
            if parameter.requires_grad:
                parameter.register_post_accumulate_grad_hook(self._note_gradient)
        for module in modules.modules():
            if isinstance(module, _BatchNorm):
                module.forward = MethodType(_normalise_whole_batch, module)  # type: ignore[method-assign]

    def _note_gradient(self, parameter: Any) -> None:
        self._reached.append(parameter)
        if self._overlapped and not ranks.is_alone():
            self._overlapped.add(parameter)
        # How torch's own DistributedDataParallel finds the end of a backward pass.
        torch.autograd.Variable._execution_engine.queue_callback(self._average)

    def _average(self) -> None:
        reached, self._reached = sorted(set(self._reached), key=self._numbers.__getitem__), []
        if reached and self._overlapped and not ranks.is_alone():
            self._overlapped.finish()
        elif reached:
            average_in_place([parameter.grad for parameter in reached])

    def forget_gradients(self) -> None:
        """Drops the gradients noted by a backward pass that raised before it could average them."""
        self._reached = []

    def keep_together(self, updates: int) -> None:
        """Equal gradients keep the ranks equal, unless their processors round differently, or a
        user's code changes a buffer from its own part of the batch. Then all take rank 0's."""
        if self._checks and updates % _CHECK_EVERY_UPDATES:
            return
        self._checks += 1
        tensors = list(self._modules.state_dict().values())
        sums = torch.stack([tensor.double().abs().sum() for tensor in tensors]).nan_to_num()
        (by_rank,) = ranks.whole_batch(sums[None])
        if (by_rank == by_rank[0]).all():
            return
        if self._checks > 1 and not self._has_warned and ranks.group.rank == 0:
            self._has_warned = True
            name = list(self._modules.state_dict())[
                int((by_rank != by_rank[0]).any(0).int().argmax())
            ]
            log.warning(
                "The learners came to differ in %s. They are checked every %d updates, and take "
                "the first one's state.",
                *(name, _CHECK_EVERY_UPDATES),
            )
        for optimizer in self._optimizers.values():
            for parameter in (p for group in optimizer.param_groups for p in group["params"]):
                moments = sorted(optimizer.state.get(parameter, {}).items())
                tensors += [moment for _, moment in moments if torch.is_tensor(moment)]
        ranks.copy_from_first(tensors)
