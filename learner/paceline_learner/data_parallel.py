"""Makes the networks of several learners train as one, whatever agent they belong to."""

import logging
from collections.abc import Sequence
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from paceline_learner import ranks
from paceline_learner.optimize import parameters_of
from paceline_learner.state import Optimizers

log = logging.getLogger(__name__)
_CHECK_EVERY_UPDATES = 200
_LARGE_NUMBERS = 2**18  # A gradient of so many travels alone, which spares two copies.


def _travels_alone(gradient: Tensor) -> bool:
    return gradient.numel() >= _LARGE_NUMBERS and gradient.is_contiguous()


def average_in_place(gradients: Sequence[Tensor]) -> None:
    """Replaces each gradient by its mean over the ranks. A CUDA graph can record this."""
    large = [gradient.view(-1) for gradient in gradients if _travels_alone(gradient)]
    small = [gradient for gradient in gradients if not _travels_alone(gradient)]
    messages = [*large, torch.cat([each.flatten() for each in small])] if small else large
    ranks.sum_in_place(messages)
    torch._foreach_div_(messages, ranks.group.size)
    means = messages[-1].split([each.numel() for each in small]) if small else ()
    for gradient, mean in zip(small, means, strict=True):
        gradient.copy_(mean.view(gradient.shape))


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
    """Every `backward` ends with gradients averaged over the ranks, before anything clips them."""

    def __init__(self, modules: nn.Module, optimizers: Optimizers) -> None:
        self._modules, self._optimizers = modules, optimizers
        self._parameters: dict[str, Any] = dict(modules.named_parameters())
        self._reached: set[Tensor] = set()
        self._checks = 0
        self._has_warned = False
        for parameter in self._parameters.values():
            if parameter.requires_grad:
                parameter.register_post_accumulate_grad_hook(self._note_gradient)
        for module in modules.modules():
            if isinstance(module, _BatchNorm):
                module.forward = MethodType(_normalise_whole_batch, module)  # type: ignore[method-assign]

    def _note_gradient(self, parameter: Tensor) -> None:
        self._reached.add(parameter)
        # How torch's own DistributedDataParallel finds the end of a backward pass.
        torch.autograd.Variable._execution_engine.queue_callback(self._average)

    def _average(self) -> None:
        reached, self._reached = self._reached, set()
        if not reached:  # The callback runs once for each gradient, and the first did the work.
            return
        gradients = [p.grad for p in self._parameters.values() if p in reached]
        if gradients[0].is_cpu:  # On a GPU the check would make the host wait.
            self._require_on_all_ranks(reached)
        average_in_place(gradients)

    def _require_on_all_ranks(self, reached: set[Tensor]) -> None:
        counts = ranks.total(torch.tensor([int(p in reached) for p in self._parameters.values()]))
        for name, count in zip(self._parameters, counts.tolist(), strict=True):
            if 0 < count < ranks.group.size:
                raise RuntimeError(
                    f"{name} got a gradient on only {count} of {ranks.group.size} learners. A loss "
                    "must use the same parameters on every part of a batch."
                )

    def forget_gradients(self) -> None:
        """Drops the gradients noted by a backward pass that raised before it could average them."""
        self._reached = set()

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
            for parameter in parameters_of(optimizer):
                moments = sorted(optimizer.state.get(parameter, {}).items())
                tensors += [moment for _, moment in moments if torch.is_tensor(moment)]
        ranks.copy_from_first(tensors)
