"""Under the presets, a user's task is explored and learned whatever its units."""

import gymnasium
import numpy as np
import pytest
import safetensors.numpy
from gymnasium import spaces

import paceline
from paceline.settings.reading import parse_config
from paceline.settings.resolve import Layer, UserSettings
from paceline_replay.fields import Fields, Vector
from paceline_replay.spec import EnvSpec
from paceline_services.acting.player import Player

pytestmark = pytest.mark.usefixtures("no_pictures")

DISCRETE = ("rainbow", "spr", "bbf", "btr", "r2d2", "mrq")
CONTINUOUS = ("drqv2", "drm", "sac", "mrq")
AGENTS = [(name, True) for name in DISCRETE] + [(name, False) for name in CONTINUOUS]
STATISTICS = (".mean", ".variance", "reward_unit")


class Sides(gymnasium.Env):
    """Pays one `reward_unit` ten times for naming a number's sign. Chance earns half."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def __init__(self, discrete, reward_unit=1.0, state_unit=1.0):
        self.action_space = spaces.Discrete(2) if discrete else spaces.Box(-1, 1, (1,))
        self.reward_unit, self.state_unit = reward_unit, state_unit

    def _look(self):
        self.side = self.np_random.choice([-1, 1])
        return self.state_unit * (5 + self.side * self.np_random.uniform(0.2, 1, 1))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._look(), {}

    def step(self, action):
        aim = 2 * action - 1 if isinstance(action, int) else float(action[0])
        reward = self.reward_unit * (1 + aim * self.side) / 2
        self.steps += 1
        return self._look(), reward, False, self.steps == 10, {}


def train(out, agent, kwargs, **options):
    options = {"preset": "smoke", "serial": True, "eval.video": False} | options
    return paceline.train(Sides, agent=agent, out=out, env={"kwargs": kwargs}, **options)


@pytest.mark.parametrize(
    ("agent", "discrete", "options"),
    [
        ("r2d2", True, {}),
        ("rainbow", True, {"agent.actor_priorities": True}),
        *(pytest.param(*pair, {}, marks=pytest.mark.long) for pair in AGENTS if "r2d2" not in pair),
    ],
)
def test_a_whole_run_is_the_same_in_other_units(agent, discrete, options, tmp_path):
    def outcome(reward_unit, state_unit):
        kwargs = {"discrete": discrete, "reward_unit": reward_unit, "state_unit": state_unit}
        run = train(tmp_path / str(reward_unit), agent, kwargs, frames=240, **options)
        weights = safetensors.numpy.load_file(run.path / "policy.safetensors")
        learned = {name: w for name, w in weights.items() if not name.endswith(STATISTICS)}
        return learned, run.summary["eval_return"] / reward_unit

    np.testing.assert_equal(outcome(2.0**-16, 2.0**20), outcome(2.0**16, 2.0**-30))


@pytest.mark.long
@pytest.mark.parametrize(("agent", "discrete"), AGENTS)
def test_every_agent_learns_from_tiny_rewards_and_huge_states(agent, discrete, tmp_path):
    kwargs = {"discrete": discrete, "reward_unit": 1e-5, "state_unit": 1e6}
    options = {"agent.learning_rate": 2e-3, "agent.discount": 0.1, "eval.episodes": 10}
    options |= {"bbf": {"agent.reset_every_updates": 1000, "agent.discount_start": 0.1}}.get(
        agent, {}
    )
    options |= {"drm": {"agent.perturb_every_updates": 1000}}.get(agent, {})
    run = train(tmp_path / "run", agent, kwargs, frames=2000, **options)
    assert run.summary["eval_return"] > 8.5e-5


def settings(task, agent, preset="paper", discrete=False, **more):
    given = {"task": task, "agent.name": agent, "preset": preset} | more
    return UserSettings(Layer(None, given)).assemble(discrete)


@pytest.mark.parametrize("preset", ["paper", "cpu"])
@pytest.mark.parametrize("agent", DISCRETE)
def test_every_agent_tries_every_action_in_the_warm_up_and_after_it(agent, preset):
    config = settings("gym:CartPole-v1", agent, preset, discrete=True)
    spec = EnvSpec(Fields({"state": Vector(1)}), 1, "repeat", discrete=True, action_size=4)
    small = config.agent.model_copy(update={"hidden_size": 8, "field_size": 8, "quantiles": 1})
    player = Player(small, spec, warmup_steps=100)
    blank = np.zeros((4000, *spec.observation_shape), np.uint8)
    for step in (0, 10**6):
        assert set(player.explore(blank, step)[0]) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("task", "agent"),
    [
        ("atari:Pong", "rainbow"),
        ("atari:Pong", "r2d2"),
        ("dmc:walker_run", "drqv2"),
        ("metaworld:reach", "drm"),
        ("gym:Hopper-v4", "mrq"),
        ("gym:Ant-v5", "sac"),
    ],
)
def test_published_settings_take_published_tasks_as_they_come(task, agent):
    more = {"env.pixels": False} if task.startswith("gym:") else {}
    config = settings(task, agent, discrete=task.startswith("atari:"), **more).agent
    assert not (config.normalise_observations or config.normalise_rewards)
    assert agent != "sac" or config.vector_encoder == "raw"
    assert agent != "rainbow" or (config.random_warmup, config.train_epsilon) == (False, 0)


def test_a_stored_run_keeps_its_networks_and_its_units():
    stored = "{format: 2, task: 'gym:CartPole-v1', agent: {name: r2d2, forget_bias: 1}}"
    config = UserSettings(Layer(None, parse_config(stored, "a run"))).assemble(discrete=True).agent
    assert config.advantage_bias and not (config.normalise_observations or config.normalise_rewards)
