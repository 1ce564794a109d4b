"""A head that turns features into a continuous action: one action, or a mixture of Gaussians."""

import numpy as np
from torch import Tensor, distributions, nn
from torch.nn import functional

from paceline_learner.networks.layers import mlp, orthogonal
from paceline_learner.policy import Mode

_LEAST_DEVIATION = 1e-4


class ActionHead(nn.Module):
    def __init__(
        self, inputs: int, hidden_size: int, action_size: int, modes: int, samples: bool = True
    ) -> None:
        super().__init__()
        self._modes, self._samples = modes, samples
        outputs = modes * (1 + 2 * action_size) if modes else action_size
        self.layers = orthogonal(mlp(inputs, hidden_size, hidden_size, outputs))

    def _mixture(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns each mode's log probability, means and standard deviations."""
        output = self.layers(features).unflatten(-1, (self._modes, -1))
        means, spreads = output[..., 1:].chunk(2, dim=-1)
        deviations = functional.softplus(spreads) + _LEAST_DEVIATION
        return output[..., 0].log_softmax(-1), means.tanh(), deviations

    def errors(self, features: Tensor, actions: Tensor) -> Tensor:
        """Returns each action's absolute errors summed, or under a mixture its negative
        log-likelihood."""
        if not self._modes:
            return (self.layers(features) - actions).abs().sum(-1)
        log_chances, means, deviations = self._mixture(features)
        gaussians = distributions.Normal(means, deviations, validate_args=False)
        return -(log_chances + gaussians.log_prob(actions[..., None, :]).sum(-1)).logsumexp(-1)

    def act(self, features: Tensor, mode: Mode) -> np.ndarray:
        """Samples a mixture, or with sampling off gives the mean of its likeliest mode."""
        if not self._modes:
            return self.layers(features).numpy(force=True)
        if not self._samples:
            chances, centres, _ = self._mixture(features)
            likeliest = chances.argmax(1)[:, None, None].expand(-1, 1, centres.shape[2])
            return centres.gather(1, likeliest)[:, 0].numpy(force=True)
        log_chances, means, deviations = (
            part.numpy(force=True) for part in self._mixture(features)
        )
        actions = []
        for row in range(len(features)):
            rng = mode.rng_of(row)
            chosen = (log_chances[row] + rng.gumbel(size=self._modes)).argmax()
            actions.append(rng.normal(means[row, chosen], deviations[row, chosen]))
        return np.array(actions, np.float32)
