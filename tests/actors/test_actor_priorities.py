from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline_learner.agents.actor_priorities import ACTION_VALUES, n_step_errors
from paceline_replay.block import EPISODE, ROWS, row_flags
from paceline_replay.block_writer import BlockWriter, PriorityRule
from paceline_replay.columns import Schema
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
    schema, slots, ends = Schema(ACTION_VALUES), np.arange(2), np.cumsum(chunk_sizes)
    shard = Shard(ShardLayout(SPEC, 100, 10**6, horizon, 1.0, schema), np.random.SeedSequence(0))
    rule = PriorityRule(partial(n_step_errors, n_step=n_step, discount=0.9), horizon)
    writer = BlockWriter(SPEC, 2, schema=schema, priority_rule=rule)
    writer.begin_episodes(slots, FRAME)
    scales = np.array([1, 2])  # The second environment's errors are twice the first's.
    for t in range(total):
        step = {
            "actions": actions[t],
            "rewards": scales * rewards[t],
            "flags": row_flags(cuts[t], False),
        }
        step["action_values"] = np.outer(scales, [values[t, actions[t]], values[t].max()])
        writer.add(slots, step, FRAME, np.full(2, t + 1 == total))
        if t + 1 in ends:
            shard.insert(*writer.cut())

    expected = []
    for t in range(total):
        seen = ends[ends >= min(t + horizon, total)][0]  # When its window was complete.
        cut = t + np.flatnonzero(cuts[t:])[0]
        is_cut = cut < min(t + n_step, seen)
        end = cut + 1 if is_cut else min(t + n_step, seen - 1)
        target = np.polyval([0 if is_cut else values[end].max(), *rewards[t:end][::-1]], 0.9)
        expected.append(abs(target - values[t, actions[t]]))
    snapshot = shard.snapshot()
    episodes = np.concatenate(
        [b.layout[:, EPISODE].repeat(b.layout[:, ROWS]) for b in snapshot.blocks]
    )
    for episode, scale in enumerate(scales):
        masses = np.abs(snapshot.masses[episodes == episode][:-1])
        assert masses == pytest.approx(scale * np.array(expected), abs=1e-5)


def test_a_step_with_no_values_or_no_next_state_has_no_priority():
    values = ([np.nan] * 2, [1.0, 2.0], [4.0, 8.0])
    steps = [{"action_values": pair, "rewards": 1.0, "flags": 0} for pair in values]
    assert n_step_errors(steps, 1, 0.5) == pytest.approx([np.nan, 4.0, np.nan], nan_ok=True)
