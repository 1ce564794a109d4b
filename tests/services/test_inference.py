"""The inference server's answers, against each actor's own forward passes."""

import numpy as np
import pytest
import torch
from small_learners import DEVICES

from paceline.settings.resolve import Layer, UserSettings
from paceline_learner.policy import JointMode, Mode
from paceline_learner.state import to_arrays
from paceline_replay.spec import EnvSpec
from paceline_services.acting.assembly import make_actor_player
from paceline_services.acting.inference import Inference
from paceline_services.acting.remote_player import RemotePlayer
from paceline_services.planning.plan import RunPlan
from paceline_services.planning.task_facts import TaskFacts
from paceline_services.store.interface import UnavailableError


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("task", "options", "passes"),
    [
        ("dmc:walker_run", {}, 1),
        ("atari:Pong", {"agent.noisy_std": 5}, 1),
        ("atari:Pong", {"agent.noisy_std": 0, "agent.actor_epsilons": True}, 1),
        ("atari:Pong", {"agent.actor_priorities": True, "agent.noisy_std": 5}, 1),
        ("atari:Pong", {"agent.name": "r2d2"}, 1),
        ("atari:Pong", {"agent.name": "btr", "agent.encoder": "btr-small"}, 1),
        ("atari:Pong", {"agent.name": "mrq"}, 1),
        ("dmc:walker_run", {"agent.name": "sac"}, 1),
        ("atari:Pong", {"agent.name": "recurrent_agent:Drqn"}, 1),
        ("atari:Pong", {"agent.name": "own_agents:Counting"}, 1),
        ("atari:Pong", {"agent.name": "own_agents:Remembering"}, 1),
        ("atari:Pong", {"agent.name": "own_agents:RowByRow"}, 1),
        ("atari:Pong", {"agent.name": "own_agents:Laddered"}, 3),
    ],
)
def test_each_actor_acts_as_it_would_alone_whoever_shares_the_pass(task, options, passes, device):
    settings = {"preset": "smoke", "actors": 3, "actor.envs": 2, "agent.encoder": "small"}
    spec = EnvSpec.of_square_image(1, 24, 2, "zero", task.startswith("atari"), action_size=6)
    config = UserSettings(Layer(None, {"task": task} | settings | options)).resolve(spec.discrete)
    plan = RunPlan.build(config, TaskFacts(spec, 99, None, None), 10**10).for_acting
    alone = [make_actor_player(plan, index, 0) for index in range(3)]
    weights, rng = to_arrays(alone[0].policy.state_dict()), np.random.default_rng(0)
    requests, replies = [], []

    def ask(request):
        if not replies:  # As if the server were down: the actor must be left as it was.
            requests.append(request)
            raise UnavailableError
        return replies.pop(0)

    served, taken = [RemotePlayer(plan, index, 0, 2, ask) for index in range(3)], set()
    for step in range(12):
        server = Inference(plan, torch.device(device))  # A new one each time: it keeps no state.
        for player in (server, *alone):
            player.load(weights)
        images = rng.integers(256, size=(3, 2, *spec.observation_shape), dtype=np.uint8)
        for index in range(3):
            for player in (alone[index], served[index]) if step == 3 + 2 * index else ():
                player.begin_episodes([1])
            with pytest.raises(UnavailableError):
                served[index].explore(images[index], 10**4)
        replies += server.answer(requests)
        assert server.passes == passes
        is_for_the_cpu = options.get("agent.name") == "own_agents:Counting"
        assert server.device.type == ("cpu" if is_for_the_cpu else device)
        requests.clear()
        for local, remote, seen in zip(alone, served, images, strict=True):
            (actions, recorded), answer = (p.explore(seen, 10**4) for p in (local, remote))
            assert answer[0] == pytest.approx(actions, abs=1e-3)
            assert answer[1].keys() == recorded.keys() == plan.schema.extras.keys()
            for name, values in recorded.items():
                assert answer[1][name] == pytest.approx(values, abs=1e-3)
            for player in (local, remote):
                player.observe(actions, [0.0, 1.0])
            taken |= set(actions.ravel().tolist())
    assert len(taken) > 1


@pytest.mark.parametrize("name", ["rng", "global_step", "actor", "actors"])
def test_a_mode_of_several_actors_gives_no_value_in_which_they_differ(name):
    mode = JointMode([Mode(True, actor=0), Mode(True, actor=1)], [2, 1])
    assert [mode.of_row(row).actor for row in range(3)] == [0, 0, 1]
    with pytest.raises(AttributeError, match=r"Use mode\.of_row"):
        getattr(mode, name)
