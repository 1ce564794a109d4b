"""A hint names something that would work, or there is none."""

import pytest

from paceline.settings.resolve import Layer, UserSettings
from paceline_actors.tasks import parse_task
from paceline_base.errors import InputError

META_WORLD = "metaworld:reach? Paceline's Meta-World is v3."


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("pong", "atari:Pong?"),
        ("PongNoFrameskip-v4", "atari:Pong?"),
        ("atari:MsPacmanDeterministic-v4", "atari:MsPacman?"),
        ("ALE/Breakout-v5", "atari:Breakout?"),
        ("atari_pong", "atari:Pong?"),
        ("atary:Pong", "atari:Pong?"),
        ("dmc:pong", "atari:Pong?"),
        ("atari:Brekout-v5", "atari:Breakout?"),
        ("reach-v2", META_WORLD),
        ("metaworld:reach-v2-goal-observable", META_WORLD),
        ("Meta-World/reach-v3", META_WORLD),
        ("mw-reach", META_WORLD),
        ("dm_control/ball_in_cup-catch-v0", "dmc:cup_catch?"),
        ("dmc_walker_walk", "dmc:walker_walk?"),
        ("walker:walk", "dmc:walker_walk?"),
        ("dmc:cheetah/run", "dmc:cheetah_run?"),
        ("reach_duplo_vision", "dmc:reach_duplo?"),
        ("dmc:walker_rnu", "dmc:walker_run?"),
    ],
)
def test_other_spellings_of_a_task_lead_to_ours(typed, meant):
    with pytest.raises(InputError) as refusal:
        parse_task(typed)
    assert f"Did you mean {meant}" in str(refusal.value)


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("task", "Hopper-v5", "'Hopper-v5'. If Gymnasium has it, write gym:Hopper-v5."),
        ("task", "procgen:coinrun", "'procgen:coinrun'. `paceline tasks`"),
        ("task", "dmc:", "'dmc:'. `paceline tasks`"),
        ("agent.name", "ppo", "'ppo'. The choices are drqv2, drm, mrq, sac, or"),
        ("agent.name", "dqn", "'dqn'. The choices are drqv2, drm, mrq, sac, or"),
        ("agent.name", "td3+bc", "'td3+bc'. The choices are drqv2, drm, mrq, sac, or"),
        ("agent.name", "taco", "Use --aux taco."),
        ("aux.name", "byol", "'byol'. The choices are"),
        ("aux.name", "./loss.py:Name", "Write loss:Name."),
        ("aux.name", "/srv/mine/loss.py", "Write loss:Class, and run from /srv/mine or"),
        ("preset", "gpu", "'gpu'. See `paceline presets`."),
        ("replay.colour", 1, "replay.colour. docs/settings.md"),
        ("lr", 1, "Did you mean agent.learning_rate?"),
        ("aux.lr", 1, "Did you mean aux.learning_rate?"),
        ("agent.gamma", 1, "Did you mean agent.discount?"),
        ("batch_size", 1, "Did you mean learner.batch_size?"),
        ("agent.batch_size", 1, "Did you mean learner.batch_size?"),
        ("buffer_size", 1, "Did you mean replay.capacity?"),
        ("evl.episodes", 1, "Did you mean eval.episodes?"),
    ],
)
def test_the_advice_fits_the_mistake(key, value, words):
    request = UserSettings(Layer(None, {"task": "dmc:walker_run", "preset": "cpu", key: value}))
    with pytest.raises(InputError) as refusal:
        request.resolve(discrete=False)
    assert words in str(refusal.value)
