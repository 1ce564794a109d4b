"""A run's histograms and its usage by role, against values that are known."""

import json
import time

import numpy as np
import pytest

from paceline_services.monitoring.exporter import usage_families
from paceline_services.monitoring.histograms import Histograms, quantile
from paceline_services.monitoring.telemetry import Telemetry
from paceline_services.monitoring.usage import (
    MOST_LISTED_PROCESSES,
    ProcessKey,
    ProcessUsage,
    UsageTotals,
    own_usage,
)
from paceline_services.store.interface import MemoryStore
from paceline_services.weights.blob import Version
from paceline_services.weights.channel import WeightsChannel

ACTOR, LEARNER = ProcessKey("actor", 0, "a"), ProcessKey("learner", 0, "a")


def described(name, values):
    histograms = Histograms()
    for value in values:
        histograms.observe(name, value)
    return json.loads(json.dumps(histograms.describe()))[name]


@pytest.mark.parametrize("median_seconds", [2e-4, 0.013, 4.0])
def test_quantiles_of_latencies_are_close_to_numpys(median_seconds):
    values = median_seconds * np.random.default_rng(0).lognormal(size=20_000)
    histogram = described("draw_seconds", values)
    assert sum(histogram["counts"]) == len(values)
    assert histogram["sum"] == pytest.approx(values.sum())
    for share in (0.5, 0.99):
        assert quantile(histogram, share) == pytest.approx(np.quantile(values, share), rel=0.04)


def test_small_lags_have_exact_quantiles():
    histogram = described("policy_lag_updates", [0] * 60 + [1] * 30 + [5] * 10)
    assert [quantile(histogram, share) for share in (0.5, 0.6, 0.61, 0.99)] == [0, 0, 1, 5]


def test_a_quantile_leaves_out_earlier_values_and_is_none_without_any():
    early = described("insert_seconds", [0.001] * 100)
    late = described("insert_seconds", [0.001] * 100 + [0.11] * 10)
    assert 0.1 < quantile(late, 0.5, since=early) <= 0.125
    assert quantile(early, 0.5, since=early) is None
    assert quantile(described("insert_seconds", [1e6]), 0.5) == early["bounds"][-1]


def test_a_call_that_fails_is_not_timed():
    histograms = Histograms()
    with pytest.raises(ConnectionError), histograms.timing("insert_seconds"):
        raise ConnectionError
    assert histograms.take() == {}


@pytest.mark.parametrize("route", ["mapped file", "store", "relay"])
def test_weight_delivery_is_timed_from_the_learners_copy_on_every_route(route, monkeypatch):
    store, histograms = MemoryStore(), Histograms()
    learner, relay = WeightsChannel(store, "run"), WeightsChannel(store, "run")
    actor = WeightsChannel(store, "run", route != "store", histograms)
    node = "far" if route == "relay" else None
    monkeypatch.setattr(time, "time", lambda: 1000.0)
    for updates, age_seconds in enumerate([500, 3, 0.5]):  # The first waited for the actor.
        for _ in range(3):  # A reader elsewhere must first ask for the weights.
            learner.publish_weights(
                Version(0, updates), {"w": np.ones(2)}, dict, 1000 - age_seconds
            )
            if node:
                relay.relay_weights(node)
            fetched = actor.fetch_weights(lambda _: None, node)
        assert fetched == Version(0, updates)
    delivered = histograms.describe()["weight_delivery_seconds"]
    assert (sum(delivered["counts"]), delivered["sum"]) == (2, 3.5)


def test_usage_never_goes_back_when_a_worker_is_replaced():
    ledger = UsageTotals()
    ledger.update({ACTOR: ProcessUsage(7, 2.0, 100, sent_bytes=10, store_read_bytes=5)})
    ledger.update({ACTOR: ProcessUsage(7, 3.0, 150, sent_bytes=30, store_read_bytes=6)})
    ledger.update({})
    assert ledger.describe({})["actor"] == {
        "cpu_seconds": 3,
        "memory_bytes": 0,
        "network_bytes": 30,
    }
    ledger.update({ACTOR: ProcessUsage(8, 4.0, 90, sent_bytes=1)})
    ledger.update({ACTOR: ProcessUsage(8, 0.5, 80, sent_bytes=2)})  # A third, with the same id.
    assert ledger.describe({}) == {
        "actor": {"cpu_seconds": 7.5, "memory_bytes": 80, "network_bytes": 33},
        "store": {"cpu_seconds": 0, "memory_bytes": 0, "network_bytes": 6},
    }


def test_a_driver_is_not_charged_for_what_it_did_before_the_run():
    before = own_usage()
    ledger = UsageTotals()
    ledger.update({ProcessKey("driver", 0, "a"): (after := own_usage())})
    assert (
        ledger.cpu_seconds["driver"] <= after.cpu_seconds - before.cpu_seconds < after.cpu_seconds
    )


def test_a_resumed_run_adds_to_the_measurements_of_its_checkpoint(monkeypatch):
    clock, state = [0.0], {}
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    for seconds, busy in ((10, 0.2), (30, 1.0)):
        telemetry = Telemetry(json.loads(json.dumps(state)))
        assert telemetry.measurements(is_running=True)["gpu_busy"] is None
        clock[0] += seconds
        telemetry.histograms.observe("policy_lag_updates", 2, count=seconds)
        telemetry.usage.update({LEARNER: ProcessUsage(1, seconds, 64, 5, gpu_busy=busy)})
        state = telemetry.state()
    assert telemetry.measurements(is_running=True)["gpu_busy"] == 1
    summary = telemetry.measurements(is_running=False)
    assert summary["gpu_busy"] == pytest.approx((2 + 30) / 40)
    assert summary["usage"]["learner"] == {
        "cpu_seconds": 40,
        "memory_bytes": 64,
        "network_bytes": 10,
    }
    lag = summary["histograms"]["policy_lag_updates"]
    assert (sum(lag["counts"]), lag["sum"]) == (40, 80)


def test_the_series_of_many_actors_are_few_and_still_add_up():
    ledger = UsageTotals()
    for actors in (1000, 500):
        ledger.update({("actor", n, f"node {n}"): ProcessUsage(n, 2.0, 10) for n in range(actors)})
        values = {own.name: [s.value for s in own.samples] for own in usage_families(ledger)}
        assert max(map(len, values.values())) == MOST_LISTED_PROCESSES + 1
        assert sum(values["paceline_process_memory_bytes"]) == 10 * actors
        assert sum(values["paceline_process_cpu_seconds"]) == 2000  # No counter goes back.
