"""How weights, allowances and notifications pass between learner and actors."""

import threading
from collections import Counter

import numpy as np
import pytest
import torch
from small_learners import batches_for, make_learner

from paceline_learner.hardware.snapshots import WeightsCopy
from paceline_replay.pacing import Progress
from paceline_services.distributed.roles.base import WorkerState
from paceline_services.distributed.roles.publisher import Publisher
from paceline_services.learning.updater import ActingWeights
from paceline_services.pacing.channel import Allowances, PacingChannel
from paceline_services.store.interface import MemoryStore, UnavailableError
from paceline_services.store.redis_server import RedisServer
from paceline_services.store.redis_store import RedisStore
from paceline_services.weights.blob import Version, decode_weights, encode_weights
from paceline_services.weights.channel import WeightsChannel
from paceline_services.weights.mapped_file import MappedWeightsReader, MappedWeightsWriter

# As release 0.1.0 wrote {"w": [1, 2]} in float32, at version (1, 50).
FORMAT_1 = bytes.fromhex(
    "84a6666f726d617401a776657273696f6e920132a66172726179739194a1779102a33c"
    "6634c4080000803f00000040a56372633332ce9eec8d74"
)


@pytest.fixture(params=["redis", "memory"])
def store(request):
    if request.param == "memory":
        yield MemoryStore()
        return
    server = RedisServer("127.0.0.1")
    yield RedisStore(server.address)
    server.stop()
    with pytest.raises(UnavailableError):
        RedisStore(server.address).read("key")


def fetch(channel):
    loaded = {}
    version = channel.fetch_weights(lambda own: loaded.update({k: own[k].copy() for k in own}))
    return version, loaded


def test_large_weights_reach_actors_and_runs_stay_apart(store):
    learner, near, other_run = (WeightsChannel(store, token) for token in ("one", "one", "two"))
    far, version = WeightsChannel(store, "one", maps_files=False), Version(1, 50)
    weights = {"w": np.random.default_rng(0).random((3000, 3000), np.float32), "n": np.array(7)}
    learner.publish_weights(version, weights)
    assert near.newest_version() == version
    np.testing.assert_equal(fetch(near), (version, weights))
    assert not learner.lacks_weights(version)
    assert fetch(far) == (None, {})  # The store has carried none so far.
    assert learner.lacks_weights(version)
    learner.publish_weights(version, weights)
    np.testing.assert_equal(fetch(far), (version, weights))
    assert not learner.lacks_weights(version)
    assert (other_run.newest_version(), fetch(other_run)) == (None, (None, {}))


def test_an_actor_reads_its_own_allowance_alone_and_runs_stay_apart(store):
    learner, actor, other_run = (PacingChannel(store, token) for token in ("one", "one", "two"))
    learner.publish_allowances(Allowances(10, 50, {3: (0, 64), 4: (1, 8)}))
    actor.report_progress(3, progress := Progress(0, 1, 64))
    assert actor.read_allowance(3) == Allowances(10, 50, {3: (0, 64)})
    assert learner.read_progress() == {3: progress}
    assert (other_run.read_allowance(3), other_run.read_progress()) == (None, {})


def test_a_notification_wakes_the_one_that_it_is_for_and_only_once(store):
    learner, actor, woken = *(PacingChannel(store, "run") for _ in "la"), threading.Event()

    def listen():
        while not actor.wait_for_allowance(3):
            pass
        woken.set()

    threading.Thread(target=listen, daemon=True).start()
    learner.publish_allowances(Allowances(0, 0, {}), wake_actors=[3])
    assert woken.wait(60)
    for delivered in (1, 2):
        actor.report_progress(3, Progress(0, delivered, 2))
    assert [learner.wait_for_progress() for _ in range(2)] == [True, False]


def test_weights_that_are_replaced_in_the_mapped_file_while_they_are_read_are_not_used():
    writer, reader = MappedWeightsWriter(), MappedWeightsReader()
    place = writer.put({"w": np.zeros(5)})
    assert not reader.reaches(place._replace(name="another-machines"))
    assert reader.reaches(place)
    assert reader.read(place, lambda _: writer.put({"w": np.ones(5)}))  # In the other place.
    assert not reader.read(place, lambda _: writer.put({"w": np.ones(5)}))


def test_weights_of_both_formats_are_read_unless_they_are_damaged():
    weights = {"w": np.float32([1, 2])}
    for blob in (FORMAT_1, encode_weights(Version(1, 50), weights)):
        np.testing.assert_equal(decode_weights(blob), ((1, 50), weights))
        with pytest.raises(ValueError, match="checksum"):
            decode_weights(blob.replace(weights["w"].tobytes(), np.float32([1, 3]).tobytes()))


def test_a_relay_reads_each_version_from_the_store_once_for_all_its_actors():
    class Counting(MemoryStore):
        pulls = 0

        def read(self, key, *fields):
            self.pulls += "weights:0" in fields
            return super().read(key, *fields)

    store, seen = Counting(), []
    learner, relay, *actors = (WeightsChannel(store, "run") for _ in range(6))
    relay.relay_weights("far")
    for updates in (1, 2):
        learner.publish_weights(version := Version(0, updates), {"w": np.full(3, updates)})
        assert actors[0].newest_version("far") != version
        for actor in actors:
            relay.relay_weights("far")
            assert actor.newest_version("far") == version
            assert (
                actor.fetch_weights(lambda got: seen.extend(w[0] for w in got.values()), "far")
                == version
            )
    assert (seen, store.pulls) == ([1] * 4 + [2] * 4, 2)


@pytest.mark.parametrize("is_far", [False, True])
def test_frozen_parameters_travel_once_unless_one_changes_or_the_learner_is_new(is_far, store):
    actor, received, held = WeightsChannel(store, "run", maps_files=not is_far), Counter(), {}
    worker = WorkerState()

    def load(part):
        received.update(part.keys())
        held.update({name: array.copy() for name, array in part.items()})

    def send(publisher, learner, version):
        weights = ActingWeights(version, learner.copy_acting_weights())
        for _ in range(3):  # A far actor first has to ask, and any drops an old learner's part.
            if publisher._channel.lacks_weights(version):
                publisher.publish(weights)
            if actor.fetch_weights(load) == version:
                return np.testing.assert_equal(held, learner.acting_weights())
        raise AssertionError("the weights never arrived")

    for incarnation in range(2):
        frozen = {"encoder_mode": "frozen"}
        learner = make_learner("drqv2", seed=incarnation, agent_options=frozen)
        publisher = Publisher("run", worker, learner.frozen_names)
        publisher._channel = WeightsChannel(store, "run")
        send(publisher, learner, Version(incarnation, 0))
        received.clear()
        for updates in (1, 2, 3):
            learner.update(batches_for(learner), 0, 1.0)
            if updates == 3:  # As an agent's own target network would.
                next(learner.encoder.parameters()).data += 1
            send(publisher, learner, Version(incarnation, updates))
        changed, *untouched = (f"encoder.{name}" for name, _ in learner.encoder.named_parameters())
        assert {received[name] for name in held if name.startswith("actor.")} == {3}
        assert (received[changed], {received[name] for name in untouched}) == (1, {0})


def test_weights_in_bfloat16_are_published_exactly():
    tensor = torch.tensor([1.0078125, -3e38]).bfloat16()
    (array,) = WeightsCopy({"w": tensor}, {}, tensor.device).arrays().values()
    assert torch.equal(torch.from_numpy(array).bfloat16(), tensor)
