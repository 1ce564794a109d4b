"""Named groups of settings. A preset is a list of rules, and later ones win."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from paceline.settings.reading import Flat, flatten, parse_yaml
from paceline_base.errors import InputError
from paceline_base.names import did_you_mean, fold_name

_FOLDER = Path(__file__).parent.parent / "presets"
_BOOLEAN = TypeAdapter(bool)


def preset_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.yaml"))


def canonical_preset(name: str) -> str:
    known = {fold_name(preset): preset for preset in preset_names()}
    if fold_name(name) not in known:
        hint = did_you_mean(name, known)
        raise InputError(f"Unknown preset {name!r}.{hint} See `paceline presets`.")
    return known[fold_name(name)]


@functools.cache  # A sweep resolves thousands of configs.
def load_preset(name: str) -> dict[str, Any]:
    return parse_yaml((_FOLDER / f"{name}.yaml").read_text("utf-8"), f"preset {name}")


def agents_of(name: str) -> list[str]:
    """Returns the agents that a preset is for, with its default first, or none if it is for all."""
    return load_preset(name).get("agent", "").split()


def has_rules_by_device(name: str) -> bool:
    return any("device" in rule for rule in load_preset(name)["rules"])


def switches(settings: Flat) -> Iterator[str]:
    """Yields `key=true` or `key=false` for each value that can be read as one, however typed."""
    for key, value in settings.items():
        with suppress(ValidationError):
            yield f"{key}={str(_BOOLEAN.validate_python(value)).lower()}"


def preset_settings(name: str, **given: str | Sequence[str]) -> Flat:
    """A rule applies if each fact in it matches one of its patterns, or with `unless_`, none.

    The facts are workflow, task, suite, agent, aux, and encoder: `none` or a pretrained one's mode.
    `observes` is `images`, or `states` for a task that shows none. `given` holds the switches of
    the user and of the agent's class, each as `key=true` or `key=false`.
    `simulator` is `single` or `batched`, and `device` is the learner's: `cpu` or `cuda`.
    An agent or an objective goes by its name, and by those of the settings that its own extend.
    A group of tasks matches only if all of its members do.
    """
    facts = {"workflow": ["train"]} | {
        k: [v] if isinstance(v, str) else v for k, v in given.items()
    }
    preset, only = load_preset(name), agents_of(name)
    if only and not set(only) & set(facts.get("agent", only)):
        raise InputError(
            f"The preset {name} is for {' and '.join(only)}, not {facts['agent'][0]}. Use cpu "
            "or paper."
        )

    def holds(condition: str, patterns: str) -> bool:
        if (values := facts.get(fact := condition.removeprefix("unless_"))) is None:
            return False
        matches = [any(fnmatchcase(value, p) for p in patterns.split()) for value in values]
        return (all if fact == "task" else any)(matches) != condition.startswith("unless_")

    settings = preset_settings(preset["extends"], **facts) if "extends" in preset else {}
    for rule in preset["rules"]:
        if all(holds(*condition) for condition in rule.items() if condition[0] != "set"):
            settings |= flatten(rule["set"], f"preset {name}")
    return settings
