"""A vocabulary of skills as tensors, so that it travels with a policy's weights."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from paceline_learner.agents.imitation.skills.byte_pairs import Vocabulary

_NONE = -1
_EPISODE_PARTS = 20


class SkillTable(nn.Module):
    merges: Tensor  # (size - codes, 2)
    codes: Tensor  # (size, longest): each token's codes.
    is_choice: Tensor  # (size,) whether the policy was taught to choose it.
    starts: Tensor  # (size, parts): how often it begins in each part of a demonstration.

    def __init__(self, codes: int, size: int, max_length: int) -> None:
        super().__init__()
        self._code_count = codes
        self.register_buffer("merges", torch.full((size - codes, 2), _NONE))
        self.register_buffer("codes", torch.full((size, max_length), _NONE))
        self.register_buffer("is_choice", torch.arange(size) < codes)
        self.register_buffer("starts", torch.zeros(size, _EPISODE_PARTS))
        self.store(Vocabulary(codes))

    @property
    def lengths(self) -> Tensor:
        return (self.codes != _NONE).sum(1)

    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self._code_count, self.merges[self.merges[:, 0] != _NONE].tolist())

    def store(self, vocabulary: Vocabulary) -> None:
        self.merges.fill_(_NONE)
        self.merges[: len(vocabulary.merges)] = torch.tensor(vocabulary.merges).view(-1, 2)
        self.codes.fill_(_NONE)
        for token, spelling in enumerate(vocabulary.spellings):
            self.codes[token, : len(spelling)] = torch.tensor(spelling)

    def count_starts(self, episodes: Sequence[Sequence[int]]) -> None:
        vocabulary, starts = self.vocabulary(), np.zeros(self.starts.shape, np.float32)
        for codes in episodes:
            step = 0
            for token in vocabulary.encode(codes):
                starts[token, step * _EPISODE_PARTS // len(codes)] += 1
                step += len(vocabulary.spellings[token])
        self.starts.copy_(torch.from_numpy(starts))
