"""The batch source and its frame cache, on stamped frames. Needs neither Ray nor a simulator."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from small_learners import DEVICES
from stamped_replay import StampedActor, check_batch, make_shard, make_spec

from paceline.settings.resolve import Layer, UserSettings
from paceline_base.errors import InputError
from paceline_learner.frame_cache import FrameCache, stack_on_device
from paceline_replay.batch import Batch
from paceline_replay.columns import PRIORITY
from paceline_replay.spec import EnvSpec
from paceline_replay.stacking import stack_channels_last
from paceline_services.learning.batch_source import BatchSource, WriteBack
from paceline_services.planning.plan import RunPlan
from paceline_services.planning.task_facts import TaskFacts

FRAME_BYTES, CAPACITY, SIZE = 16, 60, 8


def make_plan(spec, memory_bytes=10**10, **settings):
    own = {"task": "gym:Stamped", "preset": "smoke", "learner.device": "cpu", "actors": 1}
    own |= {"learner.batch_size": SIZE, "learner.rank_every_updates": 7, "learner.rank_states": 5}
    own |= {"agent.encoder": "impala"}  # It takes frames of any size.
    config = UserSettings(Layer(None, own | settings)).resolve(discrete=True)
    return RunPlan.build(config, TaskFacts(spec, FRAME_BYTES, None, None), memory_bytes)


class Scene:
    """Two small shards that evict all the time, and a source that draws from them."""

    def __init__(self, device, slots, padding="repeat", compress=True, most_lag=1024):
        self.spec, self.episodes, self.rng = make_spec(padding=padding), {}, random.Random(0)
        settings = {"replay.max_priority_lag_updates": most_lag, "learner.device": device}
        plan = make_plan(self.spec, shards=2, **settings)
        budget = None if slots is None else slots * FRAME_BYTES
        self.plan = replace(plan, shard_rows=[2 * CAPACITY] * 2, frame_cache_bytes=budget)
        self.device = torch.device(device)
        self.shards = [make_shard(self.spec, CAPACITY, exponent=0.5, seed=n) for n in range(2)]
        self.actors = [StampedActor(self.spec, n, self.episodes, compress=compress) for n in (0, 1)]
        self.frames_sent, self.is_down = Counter(), False
        self.rows_stored = self.updates = 0
        self.restart_learner()

    def restart_learner(self):
        self.source = BatchSource(self.plan.for_learning, self.exchange, 0, self.device)

    def exchange(self, calls):
        if self.is_down:
            raise ConnectionError
        answers = [shard.exchange(*call) for shard, call in zip(self.shards, calls, strict=True)]
        for answer in answers:
            self.frames_sent["streamed"] += sum(d.windows.frames.count for d in answer.draws if d)
            if answer.refill and answer.refill.frames:
                self.frames_sent["cached"] += answer.refill.frames.count
        return answers

    def collect(self, episodes=1):
        """Whole episodes, which the oracle then knows to their ends."""
        for actor in self.actors * episodes:
            for end in (None, self.rng.choice(["terminal", "time limit"])):
                chunk = actor.block(self.rng.randint(1, 9), end)
                self.shards[chunk.shard(2)].insert(chunk)
                self.rows_stored += len(chunk.frames)

    def draw(self, count):
        drawn = self.source.draw(self.updates, count)
        self.updates += len(drawn)
        return drawn

    def check(self, drawn):
        """Each window is whole and right, and is the one that its key names."""
        if self.device.type == "cuda":
            drawn.copied.synchronize()
        stamps = []
        for name, batch in drawn.batches.items():
            window = self.plan.learner.requests(0)[name].window
            states = np.stack([batch.states[key].cpu().numpy() for key in window.keys])
            stacks = np.arange(states.size // FRAME_BYTES).reshape(states.shape[:3])
            columns = {name: tensor.cpu().numpy() for name, tensor in batch.columns.items()}
            on_host = Batch(window, states.reshape(-1, 1, 4, 4), stacks, columns, drawn.keys)
            stamps.append(check_batch(on_host, self.episodes, self.spec))
        assert [(actor + episode) % 2 for actor, episode, _ in stamps[0]] == list(drawn.keys[:, 0])
        return stamps


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("padding", "compress"), [("repeat", True), ("zero", False)])
def test_no_batch_holds_a_reused_slot_and_all_budgets_give_the_same(device, padding, compress):
    results = {}
    for slots in (0, 2, 14, 50, 4 * CAPACITY):
        scene, held = Scene(device, slots, padding, compress), []
        for turn in range(40):
            scene.collect()
            held += scene.draw(1 + turn % 3)
        assert scene.rows_stored > 3 * 4 * CAPACITY
        # Only now, when every slot has been written again several times.
        results[scene.source.feed.mode, slots] = [scene.check(drawn) for drawn in held]
    assert [mode for mode, _ in results] == ["streamed", "mixed", "mixed", "mixed", "cached"]
    assert all(stamps == results["streamed", 0] for stamps in results.values())


@pytest.mark.parametrize("device", DEVICES)
def test_each_frame_reaches_the_learner_once(device):
    scene = Scene(device, 4 * CAPACITY)
    for _ in range(30):
        scene.collect()
        scene.draw(4)
    assert +scene.frames_sent == {"cached": scene.rows_stored}


@pytest.mark.parametrize("device", DEVICES)
def test_the_cache_survives_a_lost_shard_and_a_new_learner_refills_it_as_it_goes(
    device, monkeypatch
):
    monkeypatch.setattr("paceline_replay.rows._REFILL_BYTES", 10 * FRAME_BYTES)
    scene = Scene(device, 4 * CAPACITY)

    def lose_a_shard():  # Its successor gives the same row numbers to other frames.
        scene.shards[0] = make_shard(scene.spec, CAPACITY, exponent=0.5, incarnation=1)
        scene.collect(3)

    for fault in (lambda: scene.collect(2), lose_a_shard, scene.restart_learner):
        fault()
        streaming = []
        for _ in range(12):
            for drawn in scene.draw(2):
                scene.check(drawn)
            streaming.append(scene.source.is_streaming)
        assert (streaming[0], streaming[-1]) == (True, False)
    assert scene.source.feed.mode == "cached"


@pytest.mark.gpu
def test_a_gpus_default_budget_is_what_is_spare_after_an_update():
    scene = Scene("cuda", slots=None)
    scene.collect(2)
    (first,) = scene.draw(1)
    assert scene.source.feed.mode == "streamed"
    scene.source.take_write_back(WriteBack(first.keys, {}, None))
    scene.check(*scene.draw(1))
    assert (scene.source.feed.mode, scene.source.is_streaming) == ("cached", False)


@pytest.mark.gpu
def test_states_for_a_measurement_may_be_freed_while_kernels_read_them():
    scene = Scene("cuda", 4 * CAPACITY)
    scene.collect(2)
    total = scene.source.draw_states(scene.plan.learner.rank_request).sum()
    assert total.item() > 0  # On the stand-in, a hazard would fail this test.


def test_every_batch_of_one_draw_is_spread_over_the_whole_of_replay():
    scene = Scene("cpu", 4 * CAPACITY)
    scene.collect(4)
    drawable = np.array([shard.stats().drawable for shard in scene.shards])
    for drawn in scene.draw(16):
        assert abs((drawn.keys[:, 0] == 0).sum() - SIZE * drawable[0] / drawable.sum()) < 1
        for shard in (0, 1):
            rows = drawn.keys[drawn.keys[:, 0] == shard, 2]
            assert list(rows) == sorted(rows)
            assert np.ptp(rows) >= drawable[shard] * (len(rows) - 2) / len(rows) - 1


class LateEvent:
    """Stands for an update that a GPU finishes only once someone waits for it."""

    is_done = False

    def query(self):
        return self.is_done

    def synchronize(self):
        self.is_done = True


@pytest.mark.parametrize("most_lag", [0, 3, 64])
def test_no_draw_lacks_the_priorities_of_more_updates_than_the_bound(most_lag):
    """Update n gives the priority n + 1, so the shards' largest counts those they have got."""
    scene, waiting, lags = Scene("cpu", 0, most_lag=most_lag), [], []
    scene.collect(4)
    for update in range(200):
        first = scene.updates
        for number, drawn in enumerate(scene.draw(100), first):
            heard_of = round(max(shard.stats().max_priority for shard in scene.shards) ** 2)
            lags.append(number - heard_of)
            assert drawn.priority_lag_updates == lags[-1]
            waiting.append(drawn)
        priorities = torch.full((SIZE,), update + 1.0)
        scene.source.take_write_back(
            WriteBack(waiting.pop(0).keys, {PRIORITY: priorities}, LateEvent())
        )
    assert max(lags) == most_lag


def test_a_gpus_gather_of_several_batches_at_once_gives_each_its_own(monkeypatch):
    monkeypatch.setattr("paceline_learner.frame_cache.GATHER_BYTES", 3 * SIZE * 3 * FRAME_BYTES)
    monkeypatch.setattr(
        FrameCache,
        "_stack_on_cpu",
        lambda cache, batch, stacks, parts: cache._stack(
            torch.from_numpy(batch.frames), torch.from_numpy(stacks), parts
        ),
    )
    scene = Scene("cpu", 14)
    scene.collect(3)
    stamps = [scene.check(drawn)[0] for drawn in scene.draw(8)]
    assert len({tuple(of_batch) for of_batch in stamps}) == 8


def test_priorities_outlast_a_shard_that_is_down():
    scene = Scene("cpu", 0)
    scene.collect(2)
    (drawn,) = scene.draw(1)
    scene.source.take_write_back(WriteBack(drawn.keys, {PRIORITY: torch.full((SIZE,), 49.0)}, None))
    scene.is_down = True
    with pytest.raises(ConnectionError):
        scene.draw(1)
    scene.shards[1] = make_shard(scene.spec, CAPACITY, exponent=0.5, incarnation=1)
    scene.is_down = False
    scene.draw(1)
    assert scene.shards[0].stats().max_priority == 7
    assert scene.shards[1].stats().stale_updates == (drawn.keys[:, 0] == 1).sum() > 0


@pytest.mark.parametrize("cached", [0, 4, 7])
@pytest.mark.parametrize(("channels", "stack"), [(1, 4), (3, 3), (1, 1), (2, 2), (3, 4), (1, 8)])
def test_the_cpu_and_the_device_stack_frames_alike(channels, stack, cached):
    frames = torch.randint(256, (7, channels, 5, 6), dtype=torch.uint8)
    stacks = torch.randint(7, (3, stack))
    expected = torch.stack([torch.cat([frames[index] for index in row]) for row in stacks])
    held, streamed = frames[:cached], frames[cached:]
    on_cpu = torch.from_numpy(stack_channels_last(held.numpy(), streamed.numpy(), stacks.numpy()))
    assert torch.equal(on_cpu.permute(0, 3, 1, 2), expected)
    assert torch.equal(stack_on_device(held, streamed if cached < 7 else None, stacks), expected)


def test_the_memory_check_counts_the_cache():
    # 10 kB a frame, of which replay holds 216 bytes.
    spec = EnvSpec.of_square_image(1, 100, 3, "repeat", True, action_size=2)
    large = {"frames": "1M", "replay.capacity": "1M"}
    with pytest.raises(InputError, match=r"take 7\.00 GB, and there are 6\.78 GB beside replay"):
        make_plan(spec, **large, **{"learner.frame_cache_gb": 7})
    with pytest.raises(InputError, match=r"take 6\.00 GB, and there are 4\.80 GB"):
        make_plan(spec, **large, **{"learner.frame_cache_gb": 6, "replay.max_bytes": "5G"})
    fits = make_plan(spec, **large, **{"learner.frame_cache_gb": 6})
    assert (fits.frame_cache_bytes, fits.shard_layout.max_bytes) == (6 * 10**9, 10**9)
    # A short run takes no more than its own frames, whatever the budget.
    assert make_plan(spec, **{"learner.frame_cache_gb": 900}).frame_cache_bytes == 800 * 10**4


@pytest.mark.parametrize(("memory_bytes", "cache_bytes"), [(10**12, 4e8), (2 * 10**9, 1e8)])
def test_a_cpus_default_is_small_and_takes_nothing_from_replay(memory_bytes, cache_bytes):
    plan = make_plan(make_spec(), memory_bytes)
    assert plan.frame_cache_bytes == cache_bytes
    assert plan.shard_layout.max_bytes == 0.7 * memory_bytes


def test_runs_that_share_a_gpu_share_its_machines_memory_too():
    spec = EnvSpec.of_square_image(1, 100, 3, "repeat", True, action_size=2)
    quarter = {"learner.device": "cuda", "learner.gpu_share": 0.25, "replay.capacity": "10M"}
    with pytest.raises(InputError, match=r"may use 1\.75 GB .* times learner.gpu_share=0.25"):
        make_plan(spec, 10**10, frames="10M", **quarter)
