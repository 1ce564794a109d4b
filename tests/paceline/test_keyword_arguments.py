"""What a user writes under `env.kwargs` is what the environment gets, in every later process."""

import math

import pytest

import paceline
from paceline.settings.reading import parse_config, parse_overrides, read_config
from paceline.settings.resolve import Layer, UserSettings
from paceline.settings.writing import dump_config
from paceline.sweeps.grid import read_sweep

TASK = Layer(None, {"task": "gym:Own-v0", "preset": "smoke"})


def arguments(*layers):
    """Returns the environment's arguments, which must be those that the stored config gives."""
    config = UserSettings(TASK, *(Layer(None, layer) for layer in layers)).resolve(discrete=True)
    stored = UserSettings(Layer("stored", parse_config(dump_config(config), "stored")))
    assert repr(stored.env_config().kwargs) == repr(config.env.kwargs)
    return config.env.kwargs


def of_sweep(text, folder):
    (file := folder / "sweep.yaml").write_text(f"tasks: gym:Own-v0\n{text}")
    (job,) = read_sweep(file, {})
    return job.options


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *(("no", False), ("Off", False), ("YES", True), ("on", True), ("None", None)),
        *(("1_000", 1000), ("100k", 100_000), ("1.5M", 1_500_000), ("1_000.0", 1000.0)),
        *(("1e-4", 1e-4), ("010", 10), ("y", "y"), ("none", "none"), ("8x8", "8x8")),
        *(("'no'", "no"), ("'None'", "None"), ("'3m'", "3m"), ("'1_000'", "1_000")),
        ("[no, {on: 1_000, a.b: 'off'}]", [False, {"on": 1000, "a.b": "off"}]),
    ],
)
def test_an_argument_means_the_same_wherever_it_is_written(text, value, tmp_path):
    sources = [
        parse_overrides([f"env.kwargs.Own={text}"]),
        parse_overrides([f"env.kwargs={{Own: {text}}}"]),
        parse_config(f"Env:\n  Kwargs:\n    Own: {text}", "a file"),
        of_sweep(f"methods:\n  off: {{env.kwargs: {{Own: {text}}}}}", tmp_path),
    ]
    assert [repr(arguments(source)) for source in sources] == [repr({"Own": value})] * 4
    encoder = parse_overrides([f"agent.encoder-kwargs.Own={text}"])
    assert repr(encoder) == repr({"agent.encoder_kwargs.Own": value})


def test_a_dotted_key_sets_one_part_and_a_later_whole_replaces_all_parts(tmp_path):
    file = parse_config("env:\n  kwargs:\n    config: {pay: 1, size: 2}\n    a.b.c: 3", "a file")
    part, whole = (parse_overrides([f"env.kwargs.{w}"]) for w in ("config.pay=7", "config={n: 0}"))
    assert arguments(file, part) == {"config": {"pay": 7, "size": 2}, "a": {"b": {"c": 3}}}
    assert file["env.kwargs.config"] == {"pay": 1, "size": 2}
    assert arguments(file, part, whole)["config"] == {"n": 0}
    assert arguments(parse_overrides([r"env.kwargs.a\.b=1"])) == {"a.b": 1}
    sweep = "settings: {env.kwargs.config.pay: 7}\nmethods: {a: {env.kwargs.config: {n: 0}}}"
    assert arguments(of_sweep(sweep, tmp_path)) == {"config": {"n": 0}}


def test_a_released_config_gives_the_arguments_that_it_gave():
    stored = parse_config("format: 2\nenv:\n  kwargs: {a.b: 1, mode: None, edited: no}", "a run")
    assert arguments(stored) == {"a.b": 1, "mode": "None", "edited": False}


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (["map=3m"], "env.kwargs.map, 3m may be a number or a name. Write 3000000, or '3m'"),
        (["pay={0: 1.5}"], "key of env.kwargs.pay.0 would arrive as text"),
        (["config=5", "config.pay=7"], "env.kwargs.config.pay sets a part of config, which is 5"),
    ],
)
def test_an_ambiguous_argument_is_refused_by_name(overrides, words):
    with pytest.raises(paceline.InputError, match=words):
        arguments(parse_overrides([f"env.kwargs.{override}" for override in overrides]))


@pytest.mark.parametrize("value", [(1, 2), {0: 1.5}, [math.inf], {"cells": {1, 2}}])
def test_an_argument_that_a_resume_would_read_as_another_is_refused(value, tmp_path):
    with pytest.raises(paceline.InputError, match=r"env\.kwargs\.goal cannot be stored"):
        paceline.train("gym:CartPole-v1", env={"kwargs": {"goal": value}}, out=tmp_path)


def test_an_environment_that_changes_its_arguments_changes_only_its_own(no_pictures, tmp_path):
    options = {"preset": "smoke", "serial": True, "frames": 8, "actor.envs": 2}
    given = {"env.kwargs.config.prizes": [1, 2, 3], "eval.video": False}
    run = paceline.train("gym:space_envs:Spender", out=tmp_path, **options, **given)
    assert run.summary["eval_return"] == 3 and given["env.kwargs.config.prizes"] == [1, 2, 3]
    assert read_config(run.path / "config.yaml")["env.kwargs.config"] == {"prizes": [1, 2, 3]}
