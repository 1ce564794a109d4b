from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline_actors.first_priorities import FirstPriorities, PriorityRule
from paceline_replay.chunk import ChunkWriter, row_flags
from paceline_replay.shard import Shard, ShardLayout
from paceline_replay.spec import EnvSpec

SPEC = EnvSpec.of_square_image(1, 4, 1, "zero", discrete=True, action_size=2)
FRAME = np.zeros(SPEC.frame_shape, np.uint8)


@given(st.lists(st.integers(1, 6), min_size=1, max_size=5), st.integers(2, 3), st.integers(0, 2))
def test_each_step_enters_with_the_error_of_its_own_window(chunk_sizes, n_step, longer):
    total, horizon, rng = sum(chunk_sizes), n_step + longer, np.random.default_rng(len(chunk_sizes))
    values, rewards, actions = (
        rng.normal(size=(total, 2)),
        rng.normal(size=total),
        rng.integers(2, size=total),
    )
    cuts = np.isin(np.arange(total), [4, total - 1])  # A lost life, and the end.
    shard = Shard(ShardLayout(SPEC, 100, 10**6, horizon, 1.0), np.random.SeedSequence(0))
    writer = ChunkWriter(SPEC, (0, 0, 0), FRAME)
    priorities, ends = FirstPriorities(PriorityRule(n_step, 0.9, horizon)), np.cumsum(chunk_sizes)
    for t in range(total):
        writer.add(actions[t], rewards[t], FRAME, row_flags(cuts[t], False), 0)
        priorities.add(values[t], actions[t], rewards[t], cuts[t])
        if t + 1 in ends:
            shard.insert(replace(writer.cut(t, t + 1 == total), first_priorities=priorities.take()))

    expected = []
    for t in range(total):
        seen = ends[ends >= min(t + horizon, total)][0]  # When its window was complete.
        cut = t + np.flatnonzero(cuts[t:])[0]
        is_cut = cut < min(t + n_step, seen)
        end = cut + 1 if is_cut else min(t + n_step, seen - 1)
        target = np.polyval([0 if is_cut else values[end].max(), *rewards[t:end][::-1]], 0.9)
        expected.append(abs(target - values[t, actions[t]]))
    assert np.abs(shard.snapshot().masses[:-1]) == pytest.approx(expected, abs=1e-5)


def test_a_step_with_no_values_or_no_next_state_has_no_priority():
    priorities = FirstPriorities(PriorityRule(1, 0.5, 3))
    for values in (None, np.array([1.0, 2.0]), np.array([4.0, 8.0])):
        priorities.add(values, 0, 1.0, False)
    assert priorities.take() == pytest.approx([np.nan, 4.0, np.nan], nan_ok=True)
