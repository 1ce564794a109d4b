"""Holds one of our updates against a textbook one, step by step."""

import pytest
import torch

MAP_CHANNELS = {41_472: 32, 39_200: 32, 3136: 64, 1568: 32}  # By a layer's inputs.
# Data-efficient Rainbow's layers go by their whole shape, since other agents' are 1,024 wide too.
DER_STREAM_SHAPE, DER_CHANNELS = (256, 1024), 64


def channel_major(tensor):
    """Layers that take flattened maps have their columns in another order."""
    if tensor.dim() != 2:
        return tensor
    is_der = tensor.shape == DER_STREAM_SHAPE
    channels = DER_CHANNELS if is_der else MAP_CHANNELS.get(tensor.shape[1], 1)
    return tensor.view(len(tensor), -1, channels).transpose(1, 2).flatten(1)


def parameters_of(optimizer):
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


class Twins:
    """Records the gradient behind every step. Ours must update first; the textbook follows it."""

    def __init__(self, learner, ours, theirs):
        self.pairs = list(zip(ours.parameters(), theirs.parameters(), strict=True))
        self.gradients = {p: [] for pair in self.pairs for p in pair}
        for optimizer in [*learner.optimizers.values(), *theirs.optimizers.values()]:
            optimizer.register_step_pre_hook(self._record)
            optimizer.register_step_post_hook(self._follow)
        self.stepped = {ours: [] for ours in learner.modules.parameters()}
        with torch.no_grad():
            for ours, theirs in self.pairs:
                ours += 0.1 * ours.abs().mean().clamp(0.01, 1) * torch.randn_like(ours)
                theirs.copy_(channel_major(ours))

    def _record(self, optimizer, *_):
        for parameter in parameters_of(optimizer):
            self.gradients[parameter].append(parameter.grad.clone())

    @torch.no_grad()
    def _follow(self, optimizer, *_):
        """Adam's first step is the gradient's sign, so rounding would drive the two apart."""
        twin = {theirs: ours for ours, theirs in self.pairs}
        for parameter in parameters_of(optimizer):
            if parameter in self.stepped:
                self.stepped[parameter].append(parameter.clone())
            else:
                parameter.copy_(channel_major(self.stepped[twin[parameter]].pop(0)))

    def assert_same_gradients(self, tolerance):
        largest = max(g.norm() for own in self.gradients.values() for g in own)
        for ours, theirs in self.pairs:
            for mine, expected in zip(self.gradients[ours], self.gradients[theirs], strict=True):
                error = (channel_major(mine) - expected).norm()
                assert error <= tolerance * expected.norm() + 1e-6 * largest, (
                    ours.shape,
                    error / expected.norm(),
                )


def seeded(update, *arguments):
    torch.manual_seed(1)
    return update(*arguments)


def assert_same_losses(metrics, expected):
    for name, loss in expected.items():
        assert float(metrics[f"loss/{name}"]) == pytest.approx(loss.item(), rel=1e-4), name
