"""Rainbow's atoms: fitted to the rewards, or fixed and watched."""

import pytest
import torch
from small_learners import make_batch, make_learner

import paceline
from paceline.cli.status_text import result_lines
from paceline.settings.reading import parse_config
from paceline.settings.resolve import Layer, UserSettings
from paceline.settings.writing import dump_config
from paceline_learner.agents.value_range import FittedRange
from paceline_learner.diagnostics.clipping import ClippingWatch

pytestmark = pytest.mark.usefixtures("no_pictures")

FITTED = {"value_min": None, "value_max": None}
STILL = {"shift_pixels": 0, "noisy_std": 0, "learning_rate": 1e-2, "target_every_updates": 10}


def train(learner, batch, updates):
    for _ in range(updates):
        learner.update({"agent": batch}, 0, 1)
    return learner.request_metrics().result()


def steady_batch(reward):
    """Every step pays the same, and none ends."""
    batch = make_batch("rainbow", lengths=(3,) * 6)
    batch.rewards.fill_(reward)
    batch.terminal.fill_(False)
    batch.actions[:, 0] = torch.arange(6) % 4
    for images in batch.states.values():
        images.fill_(100)
    return batch


@pytest.mark.parametrize("reward", [500, -0.001])
def test_fitted_values_reach_the_geometric_sum(reward):
    learner = make_learner("rainbow", agent_options=FITTED | STILL | {"discount": 0.8})
    train(learner, batch := steady_batch(reward), 120)
    metrics = train(learner, batch, 10)
    assert metrics["q_value"] == pytest.approx(reward / (1 - 0.8), rel=0.05)
    assert metrics["clipped_target_share"] == 0


def test_the_unit_of_reward_changes_no_weight_and_survives_a_restore():
    weights = []
    for unit in (2.0**-12, 2.0**12):
        batch, options = make_batch("rainbow"), FITTED | {"target_every_updates": 2}
        batch.rewards *= unit
        train(learner := make_learner("rainbow", agent_options=options), batch, 3)
        if unit > 1:
            saved, learner = learner.state(), make_learner("rainbow", agent_options=options, seed=1)
            learner.restore(saved)
        train(learner, batch, 2)
        weights.append(learner.acting_weights())
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("reward", "bootstrap", "later_value", "limit"),
    [
        (-100.0, 0.0, 1.0, 100),  # Nothing follows a terminal step.
        (6.0, 0.99, 0.0, 12),  # A rare reward: twice the target.
        (2.0, 0.99, 1.0, 23.8),
        (1.5, 0.9, 1.0, 15),  # No more than the reward can add up to.
        (0.0, 0.99, 1.0, 10),
        (1.0, 1.0, 1.0, 22),
    ],
)
def test_the_limit_by_hand(reward, bootstrap, later_value, limit):
    fitted = FittedRange()
    fitted.fit(torch.tensor([10.0]), torch.zeros(1), torch.zeros(1))
    fitted.follow_target(1.0)
    for _ in range(2):  # A wider range does not raise the target network's values.
        scaled = fitted.fit(*(torch.tensor([x]) for x in (reward, bootstrap, later_value)))
        assert fitted.limit.item() == pytest.approx(limit)
        assert [x.item() for x in scaled] == pytest.approx([reward / limit, bootstrap * 10 / limit])


@pytest.mark.parametrize(("reward", "share"), [(10, 0), (11, 1 / 6), (-11, 1 / 6)])
def test_targets_beyond_a_fixed_range_are_counted_and_warned_of_once(reward, share, caplog):
    learner, batch = make_learner("rainbow"), make_batch("rainbow")
    batch.rewards[-1, 0] = reward  # Of a terminal step.
    for _ in range(2):
        assert train(learner, batch, 1)["clipped_target_share"] == pytest.approx(share)
    assert caplog.text.count("17% of the recent targets") == (share > 0)


def test_the_share_is_that_of_recent_updates():
    watch = ClippingWatch()
    shares = [watch.add(*pair) for pair in [(0, 300), (1, 100), (0, 600), (1, 500), (0, 5000)]]
    assert shares == pytest.approx([0, 0.25, 0.1, 0.55, 0])


@pytest.mark.parametrize(
    ("task", "given", "expected"),
    [
        ("gym:X", {}, None),
        ("gym:X", {"agent.value_max": 100}, (-10, 100)),
        ("gym:X", {"agent.value_min": 0}, (0, 10)),
        ("atari:Pong", {}, (-10, 10)),
        ("atari:Pong", {"agent.value_min": None, "agent.value_max": None}, None),
    ],
)
def test_the_range_is_fitted_on_a_users_task_unless_an_edge_is_given(task, given, expected):
    config = UserSettings(Layer(None, {"task": task, "preset": "cpu"} | given)).resolve(
        discrete=True
    )
    assert config.agent.value_range == expected
    assert (
        UserSettings(Layer("file", parse_config(dump_config(config), "file"))).resolve(True)
        == config
    )


def test_one_null_edge_alone_is_refused():
    request = UserSettings(Layer(None, {"task": "atari:Pong", "agent.value_max": None}))
    with pytest.raises(paceline.InputError, match="set both"):
        request.resolve(discrete=True)


@pytest.mark.parametrize(
    ("best", "other"), [(100, 20), pytest.param(0.001, 0.0002, marks=pytest.mark.long)]
)
def test_a_task_is_learned_whatever_its_rewards_are(best, other, tmp_path, caplog):
    run = paceline.train(
        "gym:toy_envs:Choice-v0",
        preset="smoke",
        serial=True,
        out=tmp_path,
        env={"size": 24, "frame_stack": 1, "kwargs": {"best": best, "other": other}},
        agent={"encoder": "small", "learning_rate": 3e-3, "random_warmup": True},
        replay={"samples_per_insert": 8},
        eval={"episodes": 20, "video": False},
    )
    assert run.summary["eval_return"] == pytest.approx(best)
    assert "recent targets" not in caplog.text


def test_the_summary_warns_of_a_range_that_is_too_narrow(tmp_path):
    options = {"env.size": 24, "agent.encoder": "small", "agent.value_max": 10, "eval.video": False}
    task = "gym:toy_envs:Choice-v0"
    run = paceline.train(task, preset="smoke", serial=True, frames=200, out=tmp_path, **options)
    assert run.summary["clipped_target_share"] == 1
    assert result_lines(run.summary)[-1].startswith("Warning: 100% of the recent targets")
