"""Linear layers with factorised Gaussian noise (Fortunato et al., 2018)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline_learner import ranks
from paceline_learner.networks.dense import dense

# An actor with so many environments adds the noise to the weights, and saves one of two products.
_FEWEST_MERGED_ROWS = 64


def _signed_root(normal: Tensor) -> Tensor:
    return normal.sign() * normal.abs().sqrt()


class NoisyLinear(nn.Module):
    noise: Tensor

    def __init__(
        self, inputs: int, outputs: int, initial_std: float, bias_by_inputs: bool = False
    ) -> None:
        """The first σ of a bias is `initial_std` over the root of the outputs, or of the inputs."""
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound))
        self.is_noisy = initial_std > 0
        if self.is_noisy:
            self.weight_std = nn.Parameter(torch.full((outputs, inputs), initial_std * bound))
            bias_std = initial_std * (bound if bias_by_inputs else outputs**-0.5)
            self.bias_std = nn.Parameter(torch.full((outputs,), bias_std))
        self.register_buffer("noise", torch.zeros(inputs + outputs), persistent=False)

    def resample(self) -> None:
        self.noise.copy_(_signed_root(self.noise.normal_()))

    def _split_noise(self) -> Sequence[Tensor]:
        return self.noise.split_with_sizes(self.weight.shape[::-1], dim=-1)

    def merged(self) -> tuple[Tensor, Tensor]:
        """Weight and bias with the noise added: if used twice, cheaper than `forward`."""
        if not self.is_noisy:
            return self.weight, self.bias
        input_noise, output_noise = (noise.flatten() for noise in self._split_noise())
        weight = self.weight.addcmul(self.weight_std, output_noise.outer(input_noise))
        return weight, self.bias.addcmul(self.bias_std, output_noise)

    def forward(self, inputs: Tensor) -> Tensor:
        is_one_actor = self.training and self.noise.shape[:-1] == (1,)
        if is_one_actor and inputs.shape[-2] >= _FEWEST_MERGED_ROWS:
            return dense(inputs, *self.merged())
        linear = dense if is_one_actor else functional.linear
        mean = linear(inputs, self.weight, self.bias)
        if not (self.training and self.is_noisy):
            return mean
        # The same as adding the outer product to the weights, without building that matrix.
        input_noise, output_noise = self._split_noise()
        spread = linear(inputs * input_noise, self.weight_std, self.bias_std)
        return mean.addcmul(spread, output_noise)


def resample_together(layers: Sequence[NoisyLinear]) -> None:
    """Draws new noise, which is the same for the whole batch, whichever learners hold it."""
    layers = [layer for layer in layers if layer.is_noisy]
    for layer in layers:
        layer.resample()
    if layers and ranks.group.size > 1:
        shared = ranks.of_first(torch.cat([layer.noise for layer in layers]))
        for layer, noise in zip(layers, shared.split([len(n.noise) for n in layers]), strict=True):
            layer.noise.copy_(noise)


def resample_for_acting(
    layers: Sequence[NoisyLinear], rngs: Sequence[np.random.Generator], rows: Sequence[int]
) -> None:
    """Draws each exploring actor's noise from its generator. With no generator, noise is off.

    The next batch has `rows[n]` rows of the actor with `rngs[n]`. The noisy layers alone act as in
    training, so batch norm keeps its statistics.
    """
    generators = [torch.Generator().manual_seed(int(rng.integers(2**63))) for rng in rngs]
    for layer in layers:
        if layer.training != bool(generators):
            layer.train(bool(generators))
    if not (generators and (layers := [layer for layer in layers if layer.is_noisy])):
        return
    sizes = [sum(layer.weight.shape) for layer in layers]
    normals = torch.cat([torch.randn(size, generator=g) for g in generators for size in sizes])
    noise = _signed_root(normals).view(len(generators), -1)
    if len(rows) > 1:
        noise = noise.repeat_interleave(torch.tensor(rows), 0)
    parts = noise.to(layers[0].weight.device).split_with_sizes(sizes, 1)
    for layer, own in zip(layers, parts, strict=True):
        layer._buffers["noise"] = own  # Assigning the attribute costs as much as a small layer.
