"""That starting and stopping a fleet costs the driver no more for each actor as the fleet grows.

Two cores cannot hold hundreds of workers, so a stand-in for Ray counts what they would be sent.
"""

import os
import pickle
import sys
from collections import Counter
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

import paceline_services
from paceline.bench.learners import MS_PACMAN
from paceline.settings.resolve import Layer, UserSettings
from paceline_services.distributed.scaling import scaler
from paceline_services.distributed.starting import placement
from paceline_services.distributed.starting.runtime import Cluster
from paceline_services.distributed.supervising import exit_records, fleet, worker
from paceline_services.distributed.transport.messages import Control
from paceline_services.planning.plan import RunPlan
from paceline_services.planning.task_facts import TaskFacts

ACTORS_PER_NODE = 8
STARTS_PER_ROUND = 8  # A machine starts so many processes in a round, however many are waiting.
REPORTED_STEPS, FINAL_STEPS = 100, 107


class CountedRun:
    """A real fleet with a node for every 8 actors, and a shard for every 32."""

    def __init__(self, actors, patch):
        self.sent, self.heard, self.ready = Counter(), {}, set()
        self.lost_nodes, self.waits_for_lost_nodes = set(), 0
        nodes = [f"{number:056x}" for number in range(1, actors // ACTORS_PER_NODE + 2)]
        cores = [1] + [ACTORS_PER_NODE] * len(nodes)
        listed = [
            {"NodeID": node, "Alive": True, "Resources": {"CPU": count}}
            for node, count in zip(nodes, cores, strict=False)
        ]
        patch.setattr(placement.ray, "nodes", lambda: listed)
        patch.setattr(fleet.ray, "wait", self.wait)
        patch.setattr(worker.ray, "get", self.answer_to)
        patch.setattr(worker.ray, "kill", lambda _: None)
        patch.setattr(worker.Worker, "_start", lambda started, _: self.handle_of(started))
        patch.setattr(exit_records.ExitRecords, "_ask", lambda _, node, there: (node, len(there)))
        settings = {"task": "atari:MsPacman", "actor.count": actors, "replay.shards": actors // 32}
        settings |= {
            "replay.warmup_steps": 50_000,
            "replay.capacity": 10**6,
            "weights.store": "embedded",
        }
        config = UserSettings(Layer(None, settings | {"learner.device": "cpu"})).resolve(True)
        plan = RunPlan.build(config, TaskFacts(MS_PACMAN, 99, None, None), 10**13)
        self.state = MagicMock(actors=actors, steps_stored=0, updates=0, eval_device="cpu")
        recorder = MagicMock()
        recorder.directory.take_scale_request.return_value = None
        self.fleet = fleet.Fleet(
            plan, self.state, Cluster("127.0.0.1", nodes[0], {}, True), MagicMock(), 0
        )
        self.scaler = scaler.Scaler(plan, self.state, self.fleet, recorder)

    def handle_of(self, started):
        def poll(control):
            if control is not None:
                self.heard[started] = control
            if started.role == "actor":
                self.sent.update(polls=1, bytes=len(pickle.dumps(control)))
            return started

        return SimpleNamespace(poll=SimpleNamespace(remote=poll))

    def wait(self, calls, **_):
        """A poll stands as its worker, and a call for final steps as its node and actors."""
        late = [call for call in calls if isinstance(call, tuple) and call[0] in self.lost_nodes]
        self.waits_for_lost_nodes += bool(late)
        silent = [call for call in calls if getattr(call, "node", None) in self.lost_nodes]
        return [call for call in calls if call not in late + silent], late + silent

    def answer_to(self, polled):
        if isinstance(polled, tuple):
            return [exit_records.ExitRecord(FINAL_STEPS)] * polled[1]
        return SimpleNamespace(
            pid=os.getpid(),
            node_id=polled.node,
            ready=polled in self.ready,
            silent_seconds=0,
            logs=[],
            news={"steps": REPORTED_STEPS},
            **dict.fromkeys(["versions", "waiting", "error"]),
        )

    def round(self):
        def note(reporter, report):
            reporter.serving = report.ready

        shards, actors = self.fleet.of_role("shard"), self.fleet.of_role("actor")
        control = Control(
            shards=tuple(shard.name if shard.serving else None for shard in shards),
            relays=frozenset(self.fleet.nodes_of("relay")),
            roster=dict(self.fleet.roster),
            actors_wanted=self.state.actors,
            leaving=frozenset(actor.index for actor in actors if actor.leaving),
        )
        self.fleet.poll(control, note, everyone=False)
        self.scaler.step()

    def start(self):
        """Returns how many lines of Paceline's services ran to place and spawn every worker."""
        lines, tracer_before = Counter(), sys.gettrace()

        def trace(frame, event, _):
            lines[event] += 1
            return (
                trace
                if frame.f_code.co_filename.startswith(paceline_services.__path__[0])
                else None
            )

        sys.settrace(trace)
        try:
            self.fleet.start()
            self.scaler.step()
        finally:
            sys.settrace(tracer_before)
        return lines["line"]

    def wait_until_all_serve(self):
        while not all(w.serving for w in self.fleet.workers.values()):
            starting = [w for w in self.fleet.workers.values() if w not in self.ready]
            self.ready.update([w for w in starting if w.role == "shard"][:1])
            self.ready.update([w for w in starting if w.role != "shard"][:STARTS_PER_ROUND])
            self.round()
        self.round()


@pytest.fixture
def counted_run(monkeypatch):
    runs = []
    yield lambda actors: runs.append(CountedRun(actors, monkeypatch)) or runs[-1]
    for run in runs:
        run.fleet.close()


def test_the_costs_for_each_actor_do_not_grow_with_the_fleet(counted_run):
    def costs_per_actor(actors):
        run = counted_run(actors)
        lines = run.start()
        run.wait_until_all_serve()
        starting, run.sent = run.sent, Counter()
        run.state.actors = 1
        run.round()
        run.round()
        costs = {"lines": lines, **starting, "bytes to stop": run.sent["bytes"]}
        return {name: cost / actors for name, cost in costs.items()}

    small, large = costs_per_actor(64), costs_per_actor(512)
    growth = {name: round(large[name] / small[name], 2) for name in small}
    assert max(growth["lines"], growth["polls"]) < 1.2, growth
    assert max(growth["bytes"], growth["bytes to stop"]) < 2, growth  # They name every shard.


def test_each_worker_hears_what_concerns_it(counted_run):
    run = counted_run(64)
    run.start()
    run.wait_until_all_serve()
    actors, (learner,) = run.fleet.of_role("actor"), run.fleet.of_role("learner")
    actors[5].leaving = True
    run.round()
    assert max(Counter(actor.node for actor in actors).values()) == ACTORS_PER_NODE
    for actor in actors:
        heard = run.heard[actor]
        assert (heard.shards, heard.actors_wanted) == (("shard 0", "shard 1"), 64)
        assert (actor.node in heard.relays) == (actor.node != learner.node)
        assert (actor.index in heard.leaving) == (actor.index == 5)
    for keeper in [learner, *run.fleet.of_role("shard")]:
        assert run.heard[keeper].roster == dict.fromkeys(range(64), 0)


def test_nodes_that_are_lost_before_ray_knows_are_waited_for_once(counted_run):
    run = counted_run(64)
    run.start()
    run.wait_until_all_serve()
    actors = run.fleet.of_role("actor")
    run.lost_nodes = {actors[0].node, actors[1].node}
    lost = [actor for actor in actors if actor.node in run.lost_nodes]
    assert len(lost) == 2 * ACTORS_PER_NODE
    for actor in [*lost[:4], actors[2]]:
        actor.failure = ("it hung", None)
    run.fleet.replace_failed()
    assert run.fleet.steps_settled == 4 * REPORTED_STEPS + FINAL_STEPS
    run.fleet.close()
    assert run.waits_for_lost_nodes == 1
