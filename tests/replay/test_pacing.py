"""The real pacer and shards, with actors and a network that are simulated."""

import random
from collections import deque
from dataclasses import replace

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st
from stamped_replay import StampedActor, make_shard, make_spec

from paceline_base.errors import InputError
from paceline_replay.config import ReplayConfig
from paceline_replay.pacing import NO_MARK, Pace, Pacer, Progress

SPEC = make_spec()


def plan(actors=2, envs=1, batch=32, total=400, every=150, horizon=3, **replay):
    return Pace.plan(
        ReplayConfig(**{"warmup_steps": 100, **replay}),
        batch_size=batch,
        total_steps=total,
        mark_every_steps=every,
        mark_at_start=True,
        actors=actors,
        envs_per_actor=envs,
        horizon_steps=horizon,
        held_steps=horizon + SPEC.frame_stack,
    )


class Network:
    """Delays, reorders, duplicates and loses messages."""

    def __init__(self, rng):
        self.rng, self.in_flight = rng, []

    def send(self, deliver):
        self.in_flight += [deliver] * self.rng.choice([0, 1, 1, 1, 2])

    def tick(self):
        self.rng.shuffle(self.in_flight)
        for _ in range((len(self.in_flight) + 1) // 2):
            self.in_flight.pop()()


class SimulatedActor:
    def __init__(self, index, incarnation, pace, widening=1):
        self.index, self.incarnation, self.pace = index, incarnation, pace
        self.steps = self.delivered = self.allowance = self.chunks = 0
        self.streams = [
            StampedActor(SPEC, index, {}, incarnation, first_episode=1000 * env)
            for env in range(pace.envs_per_actor * widening)
        ]
        self.outbox = deque()

    def hear(self, allowances):
        incarnation, allowance = allowances.get(self.index, (None, 0))
        if incarnation == self.incarnation:
            self.allowance = max(self.allowance, allowance)

    def acknowledge(self, chunk):
        if self.outbox and self.outbox[0] is chunk:
            self.delivered += self.outbox.popleft().steps

    def work(self):
        """Hands out a chunk from each environment, and never more steps than are allowed."""
        if self.outbox:
            return
        per_env, more = divmod(self.allowance - self.steps, len(self.streams))
        for env, stream in enumerate(self.streams):
            if steps := min(per_env + (env < more), self.pace.chunk_steps):
                self.outbox.append(replace(stream.block(steps), number=self.chunks))
                self.steps, self.chunks = self.steps + steps, self.chunks + 1


def simulate(pace, actor_count, shards, rng, crashes, widening=1):
    """Returns (mark, steps stored, updates) at each mark."""
    network, pacer = Network(rng), Pacer(pace)
    actors = [SimulatedActor(index, 0, pace, widening) for index in range(actor_count)]
    updates, last_mark, marks, inbox = 0, NO_MARK, [], {}

    def insert(actor, chunk):
        shards[chunk.shard(len(shards))].insert(chunk)
        network.send(lambda: actor.acknowledge(chunk))

    for _ in range(50_000):
        network.tick()
        if crashes and rng.random() < 0.02:
            crashes, index = crashes - 1, rng.randrange(actor_count)
            actors[index] = SimulatedActor(index, actors[index].incarnation + 1, pace, widening)
            for shard in shards:
                shard.retire(index, actors[index].incarnation)
        for actor in actors:
            actor.work()
            if actor.outbox:
                network.send(lambda a=actor, c=actor.outbox[0]: insert(a, c))
            progress = Progress(
                actor.incarnation, actor.delivered, actor.allowance, len(actor.streams)
            )
            network.send(lambda i=actor.index, p=progress: inbox.update({i: p}))
        pacer.observe({actor.index: actor.incarnation for actor in actors}, inbox)
        stored = sum(shard.stats().steps_stored for shard in shards)
        drawable = sum(shard.stats().drawable for shard in shards)
        pacer.grant(stored, drawable, updates, last_mark)
        for actor in actors:
            network.send(lambda a=actor, sent=pacer.allowances: a.hear(sent))
        if pace.updates_per_step:
            lead = stored - pace.step_of_update(updates + 1, stored)
            assert lead < pace.slack_steps + pace.envs_per_actor
        if pace.mark_reached(stored, updates, last_mark):
            last_mark = pace.next_mark(last_mark)
            marks.append((last_mark, stored, updates))
            if last_mark == pace.total_steps:
                return marks
        elif drawable:
            updates = max(updates, min(updates + 50, pace.updates_due(stored, last_mark)))
    raise AssertionError(f"stuck at {stored} steps and {updates} updates")


@settings(max_examples=120)
@given(
    ratio=st.sampled_from([None, 0.3, 1, 8, 32, 128]),
    batch=st.sampled_from([16, 32, 512]),
    chunk=st.sampled_from([1, 5, 32, 100]),
    actors=st.integers(1, 12),
    envs=st.sampled_from([1, 1, 3]),
    shard_count=st.integers(1, 4),
    horizon=st.sampled_from([1, 3, 3, 20]),
    slack=st.sampled_from([None, None, 1, 7]),
    capacity=st.sampled_from([150, 600, 5000]),
    crashes=st.sampled_from([0, 0, 5]),
    seed=st.integers(0, 999),
)
def test_every_setting_progresses_or_is_refused(
    ratio, batch, chunk, actors, envs, shard_count, horizon, slack, capacity, crashes, seed
):
    replay = {"samples_per_insert": ratio, "chunk_steps": chunk, "slack_steps": slack}
    try:
        pace = plan(
            actors, envs, batch, horizon=horizon, capacity=capacity, shards=shard_count, **replay
        )
    except InputError:
        event("refused")
        return
    shards = [make_shard(SPEC, capacity // shard_count, horizon) for _ in range(shard_count)]
    marks = simulate(pace, actors, shards, random.Random(seed), crashes)
    assert [mark for mark, _, _ in marks] == [0, 150, 300, 400 + -400 % envs]
    for mark, stored, updates in marks:
        assert 0 <= stored - mark < (envs if crashes else 1)
        if ratio is not None:
            assert updates == max(0, (mark - pace.warmup_steps) * round(ratio * 10) // (10 * batch))


@settings(max_examples=40)
@given(
    ratio=st.sampled_from([None, 1, 32]),
    actors=st.integers(1, 4),
    widening=st.sampled_from([4, 8]),
    every=st.sampled_from([101, 150, 333]),
    crashes=st.sampled_from([0, 5]),
    seed=st.integers(0, 999),
)
def test_marks_and_ratio_stay_exact_when_actors_are_widened(
    ratio, actors, widening, every, crashes, seed
):
    """Even after a crash, and though no mark is a multiple of the width."""
    pace = plan(every=every, total=401, samples_per_insert=ratio)
    shards = [make_shard(SPEC, 5000, 3)]
    marks = simulate(pace, actors, shards, random.Random(seed), crashes, widening)
    assert [stored for _, stored, _ in marks] == [*range(0, 401, every), 401]
    if ratio is not None:
        assert marks[-1][2] == 301 * ratio // 32


def test_slack_does_not_grow_with_the_actor_count():
    assert plan(actors=1, horizon=1).slack_steps == plan(actors=1000, horizon=1).slack_steps


def test_warm_up_earns_no_backlog():
    pace = plan(samples_per_insert=32)
    assert [pace.updates_due(steps, last_mark=0) for steps in (0, 100, 101, 140)] == [0, 0, 1, 40]


def test_a_dead_actors_allowance_is_reclaimed():
    pacer = Pacer(plan(warmup_steps=40))
    pacer.observe({0: 0}, {0: Progress(0, 0, 0)})
    pacer.grant(0, 0, 0, last_mark=0)
    pacer.observe({0: 1, 1: 0}, {0: Progress(0, 10, 40), 1: Progress(0, 0, 0)})
    pacer.grant(10, 0, 0, last_mark=0)
    assert pacer.allowances == {1: (0, 30)}


def test_a_restarted_learner_honours_allowances_already_given():
    pacer = Pacer(plan(warmup_steps=40))
    pacer.observe({0: 0, 1: 0}, {0: Progress(0, 0, 32), 1: Progress(0, 0, 0)})
    pacer.grant(0, 0, 0, last_mark=0)
    assert pacer.allowances == {0: (0, 32), 1: (0, 8)}


def test_a_learner_with_nothing_to_draw_gets_steps_past_the_mark():
    pacer = Pacer(plan())
    pacer.observe({0: 0}, {0: Progress(0, 150, 150)})
    pacer.grant(150, drawable=5, updates=0, last_mark=0)
    assert pacer.steps_outstanding == 0
    pacer.grant(150, drawable=0, updates=0, last_mark=0)
    assert pacer.steps_outstanding > 0


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"actors": 50, "horizon": 20}, "warmup_steps=100 .* 951 or more"),
        ({"capacity": 50}, "capacity=50 .* 76 or more"),
        ({"envs": 4, "slack_steps": 2}, "slack_steps=2 .* 4 or more"),
    ],
)
def test_refusals_name_the_fix(options, fix):
    with pytest.raises(InputError, match=fix):
        plan(**options)


def test_an_actor_that_joins_late_gets_its_share_and_no_more():
    pacer, taken = Pacer(plan(total=10**6, every=10**6, samples_per_insert=32)), {0: 10_000, 1: 0}
    for _ in range(100):  # The learner makes room for one grant at a time.
        pacer.observe({0: 0, 1: 0}, {i: Progress(0, steps, steps) for i, steps in taken.items()})
        stored = sum(taken.values())
        pacer.grant(stored, 1, stored - 100 - 128 + 31, last_mark=0)
        taken = {index: steps for index, (_, steps) in pacer.allowances.items()}
    assert taken == {0: 11_600, 1: 1600}


@pytest.mark.parametrize("ratio", [0.3, 8, 32, 128])
@pytest.mark.parametrize("mark", [10**6, 1010])
def test_the_pacer_knows_which_update_makes_room_for_the_next_grant(ratio, mark):
    def after(updates):
        pacer = Pacer(plan(total=10**6, every=mark, samples_per_insert=ratio))
        pacer.observe({0: 0}, {0: Progress(0, 1000, 1000)})
        pacer.grant(1000, 1, updates, last_mark=0)
        return pacer

    needed = after(0).updates_for_grant(1000, 0, last_mark=0)
    assert after(needed - 1).steps_outstanding == 0 < after(needed).steps_outstanding
