"""What a probe keeps of the layout of held-out episodes, for a report's figures."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist

from paceline.probes.probing import _trajectories


def test_trajectories_keep_their_episodes_and_the_distances_within_a_plane():
    lengths = [250, 3, 100, 7, 9]
    plane = torch.randn(sum(lengths), 2, generator=torch.Generator().manual_seed(0))
    features = plane @ torch.tensor([[0.6, 0, 0.8], [0, 1, 0]]) + 5
    unprojected = SimpleNamespace(project=lambda features: features)
    found = _trajectories(unprojected, features, [np.arange(length) for length in lengths])
    assert [len(episode) for episode in found] == [84, 3, 100, 7]
    kept = plane[[*range(0, 250, 3), *range(250, 360)]]
    assert pdist(np.concatenate(found)) == pytest.approx(pdist(kept), abs=1e-4)
