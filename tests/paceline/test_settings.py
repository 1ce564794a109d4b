import pytest

from paceline.runs.launching import plan_run
from paceline.settings.presets import agents_of, preset_names
from paceline.settings.reading import parse_config, parse_overrides, read_config
from paceline.settings.resolve import Layer, UserSettings
from paceline.settings.writing import dump_config
from paceline_actors.tasks import SUITES
from paceline_base.errors import InputError
from paceline_learner.agents.config import MrqConfig
from paceline_learner.agents.mrq import Mrq

CLEAN = """\
task: dmc:walker_run
preset: paper
frames: 1000000
agent:
  learning_rate: 0.0002
replay:
  capacity: 100000
env:
  render: fast
"""


def resolve(*layers):
    request = UserSettings(*layers)
    request.env_config()
    return request.resolve(discrete=request.task.suite == "atari")


def typed(task, *overrides, preset="paper"):
    return resolve(Layer(None, parse_overrides([f"task={task}", f"preset={preset}", *overrides])))


def from_file(content, folder):
    path = folder / "mine.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return resolve(Layer(str(path), read_config(path)))


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(": ", ":\xa0").replace("\n  ", "\n\xa0\xa0"),
        CLEAN.replace("0.0002", "2e-4"),
        CLEAN.replace("1000000", "1_000_000").replace("100000", "100k"),
        CLEAN.replace("1000000", "1M").replace("100000", "1e5"),
        CLEAN.replace("capacity: 100000", "capacity: '0.1m'"),
        CLEAN + "eval:\naux:\nweights: {}\n",
        CLEAN.upper(),
        CLEAN.replace("learning_rate", "Learning-Rate"),
        CLEAN.replace("replay:\n  capacity", "replay.capacity"),
        f"---\n{CLEAN}---\n",
    ],
)
def test_files_as_people_save_them_give_the_same_run(content, tmp_path):
    assert from_file(content, tmp_path) == from_file(CLEAN, tmp_path)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN + "  render: draft\n", "line 10: duplicate key env.render"),
        (CLEAN + "Env:\n  RENDER: draft\n", "duplicate key env.render"),
        (CLEAN.replace("  capacity", "\tcapacity"), "line 7 .*capacity.*tab"),
        (CLEAN.replace("capacity", "capacty"), "replay.capacty. Did you mean replay.capacity"),
        (CLEAN + "episodes: 3\n", "Did you mean eval.episodes"),
        (CLEAN.replace("100000\nenv", "100,000\nenv"), "replay.capacity='100,000'.*100k"),
        (CLEAN.replace("0.0002", ".nan"), "agent.learning_rate"),
        (CLEAN + "eval: 5\n", "eval is a section"),
        (CLEAN + "format: 99\n", "Upgrade Paceline"),
        (CLEAN + "x: !!python/object/apply:os.getpid []\n", "tags are not accepted"),
        ("a: &a [1]\nb: *a\n", "aliases"),
        ("a: " + "[" * 30_000, "more than 8 deep"),
        ("#" * 70_000, "larger than 64 KiB"),
        ("- 1\n", "key: value"),
        (CLEAN + "---\nseed: 1\n", "2 YAML documents"),
        (b"\x00\x01", "not text"),
        (("# réglages\n" + CLEAN).encode("cp1252"), "0xe9 at position 3. Save it as UTF-8"),
        (CLEAN.encode("utf-16-le"), "Save it as UTF-8"),
    ],
    ids=lambda value: repr(value[-25:]),
)
def test_bad_files_are_explained_by_file_and_key(content, words, tmp_path):
    with pytest.raises(InputError, match=f"mine.yaml.*{words}"):
        from_file(content, tmp_path)


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("env.size=big", "env.size='big' is not valid"),
        ("env.size=true", "expected a number"),
        ("env.size=64.5", "valid integer"),
        ("env.size=10", "too small .* 15 or more"),
        ("aux=taco aux.fused=true replay.priority_exponent=0.5", "aux.fused shares"),
        ("aux=taco aux.joint=true aux.learning_rate=1e-3", "Drop aux.joint or aux.learning_rate"),
        ("env.render=quick", "'exact', 'fast' or 'draft'"),
        ("env.protocol=sticky", "is for Atari"),
        ("env.success=last", "env.success means nothing to dmc:walker_run"),
        ("env.blank_first_stack=true", "means nothing to dmc:walker_run"),
        ("actor.count=0", "greater than or equal to 1"),
        ("agent=rainbow", "does not fit .* Use --agent drqv2"),
        ("agent=drq", "Did you mean drqv2"),
        ("agent.noisy_std=1", "Unknown key agent.noisy_std for drqv2"),
        ("aux=tacos", "Did you mean taco"),
        ("aux=json:loads", "must be a subclass"),
        ("preset=smok", "Did you mean smoke"),
        ("preset=canonical", "is for rainbow"),
        ("weights.max_lag_updates=5", "at least publish_every_updates"),
        ("frames", "Expected section.key=value"),
    ],
)
def test_bad_settings_name_the_fix(override, words):
    with pytest.raises(InputError, match=words):
        typed("dmc:walker_run", *override.split(" "))


@pytest.mark.parametrize("key", ["weights.redis_url", "checkpoint.url"])
def test_a_url_with_a_password_is_refused_without_repeating_it(key):
    with pytest.raises(InputError, match=key) as refusal:
        typed("dmc:walker_run", f"{key}=redis://user:hunter2@127.0.0.1")
    assert "hunter2" not in str(refusal.value)


def test_later_layers_win_and_another_objective_drops_the_old_ones_keys():
    stored = Layer(
        "file", parse_config(dump_config(typed("dmc:cup_catch", "aux=taco", "seed=4")), "file")
    )
    config = resolve(stored, Layer(None, {"aux.name": "simtpr", "eval.episodes": 2}))
    assert (config.seed, config.eval.episodes, config.aux.sequence_states) == (4, 2, 11)


def test_an_environments_own_arguments_survive_a_stored_config():
    kwargs = {"Name": "1e3", "Flag": "TRUE", "rate": 1e-7, "deep": {"A": [1, "no"]}, "none": None}
    settings = {"task": "gym:X", "preset": "paper"} | {
        f"env.kwargs.{k}": v for k, v in kwargs.items()
    }
    stored = parse_config(dump_config(resolve(Layer(None, settings))), "file")
    assert resolve(Layer("file", stored)).env.kwargs == kwargs


@pytest.mark.parametrize(
    ("task", "aux", "expected"),
    [  # n, batch, capacity, F, learning rate, noise decay, frames, samples per insert
        ("dmc:cartpole_balance", "none", (3, 256, 10**6, 50, 1e-4, 100_000, 1_100_000, 128)),
        ("dmc:walker_run", "none", (1, 512, 10**6, 50, 1e-4, 500_000, 3_100_000, 256)),
        ("dmc:walker_walk", "taco", (1, 1024, 10**6, 50, 1e-4, 100_000, 1_100_000, 512)),
        ("dmc:quadruped_run", "none", (3, 256, 10**5, 50, 1e-4, 500_000, 3_100_000, 128)),
        ("dmc:humanoid_run", "none", (3, 256, 10**6, 100, 8e-5, 2_000_000, 30_100_000, 128)),
        ("dmc:manipulator_bring_ball", "taco", (3, 1024, 10**6, 50, 1e-4, 2e6, 30_100_000, 512)),
        ("metaworld:hammer", "taco", (3, 1024, 10**6, 50, 1e-4, 500_000, 2_100_000, 512)),
    ],
)
def test_the_paper_preset_carries_each_tasks_settings(task, aux, expected):
    config = typed(task, f"aux={aux}")
    agent, replay = config.agent, config.replay
    assert expected == (
        *(agent.n_step, config.learner.batch_size, replay.capacity, agent.feature_size),
        *(agent.learning_rate, agent.noise_decay_steps, config.frames, replay.samples_per_insert),
    )
    assert (config.env.render, replay.priority_exponent, replay.warmup_steps) == ("exact", 0, 2000)


@pytest.mark.parametrize(
    ("preset", "expected"),
    [  # encoder, hidden, n, samples per insert, warm-up, σ₀, target period, α
        ("paper", ("der", 256, 20, 32, 1600, 0.1, 2000, 0.5)),
        ("canonical", ("nature", 512, 3, 8, 20_000, 0.5, 2000, 0.5)),
        ("simtpr-finetune", ("simtpr", 512, 10, 64, 2000, 0.5, 2, 0.5)),
        ("throughput", ("nature", 512, 3, None, 50_000, 0, 2500, 0.6)),
    ],
)
def test_rainbows_presets(preset, expected):
    config = typed("atari:Pong", preset=preset)
    agent, replay = config.agent, config.replay
    assert (agent.weight_decay, agent.value_min, agent.value_max) == (0, -10, 10)
    assert expected == (
        *(agent.encoder, agent.hidden_size, agent.n_step, replay.samples_per_insert),
        *(
            replay.warmup_steps,
            agent.noisy_std,
            agent.target_every_updates,
            replay.priority_exponent,
        ),
    )


@pytest.mark.parametrize("preset", preset_names())
@pytest.mark.parametrize("aux", ["none", "taco", "simtpr"])
def test_every_preset_resolves_and_its_stored_config_repeats_it(preset, aux):
    agents = agents_of(preset)
    for suite in ["atari" if "rainbow" in agents else "dmc"] if agents else SUITES:
        config = typed(f"{suite}:{SUITES[suite].tasks[0]}", f"aux={aux}", preset=preset)
        assert resolve(Layer("file", parse_config(dump_config(config), "file"))) == config


def planned(task, agent, **settings):
    given = {"task": task, "preset": "paper", "agent.name": agent, "serial": True, "frames": 20_000}
    return plan_run(UserSettings(Layer(None, given | settings)), None, None)


@pytest.mark.parametrize("agent", ["sac", "mrq"])
def test_a_task_that_shows_no_image_gets_the_settings_for_states_unasked(agent):
    plain = planned("gym:Pendulum-v1", agent)
    told = planned("gym:Pendulum-v1", agent, **{"env.pixels": False}).config
    assert (plain.config.agent, plain.config.replay) == (told.agent, told.replay)
    assert plain.config.env.frame_stack == plain.facts.spec.frame_stack == 1
    assert plain.config.learner.batch_size == {"sac": 1024, "mrq": 256}[agent]
    assert planned("gym:Pendulum-v1", agent, **{"env.frame_stack": 2}).facts.spec.frame_stack == 2


def test_a_task_that_shows_an_image_keeps_the_settings_for_pixels():
    plan = planned("gym:toy_envs:Centre", "sac")
    assert (plan.config.learner.batch_size, plan.facts.spec.frame_stack) == (512, 3)


@pytest.mark.parametrize("agent", ["sac", "mrq"])
def test_agents_with_one_published_configuration_take_none_of_drqv2s_tiers(agent):
    tasks = ["cheetah_run", "humanoid_run", "walker_walk", "quadruped_run"]
    first, *others = (typed(f"dmc:{task}", f"agent={agent}") for task in tasks)
    assert all(other.model_copy(update={"task": first.task}) == first for other in others)


def test_a_groups_settings_do_not_depend_on_the_order_of_its_tasks():
    groups = ["walker_run+cheetah_run", "cheetah_run+walker_run", "walker_run+walker_stand"]
    assert [typed(f"dmc:{group}").agent.n_step for group in groups] == [3, 3, 1]


class DebiasedByDefault(Mrq):
    class Config(MrqConfig):
        debiased: bool = True


def test_a_rule_follows_a_switch_that_the_agents_class_sets():
    own = typed("dmc:cheetah_run", f"agent={__name__}:DebiasedByDefault").agent
    assert own.model_hidden_size == 750
