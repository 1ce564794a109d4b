"""Named groups of settings. A preset is a list of rules, and later ones win."""

import functools
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from paceline.settings.reading import Flat, flatten, parse_yaml
from paceline_base.errors import InputError
from paceline_base.names import did_you_mean, fold_name

_FOLDER = Path(__file__).parent.parent / "presets"


def preset_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.yaml"))


def canonical_preset(name: str) -> str:
    known = {fold_name(own): own for own in preset_names()}
    if fold_name(name) not in known:
        hint = did_you_mean(name, known)
        raise InputError(f"Unknown preset {name!r}.{hint} See `paceline presets`.")
    return known[fold_name(name)]


@functools.cache  # A sweep resolves thousands of configs.
def load_preset(name: str) -> dict[str, Any]:
    return parse_yaml((_FOLDER / f"{name}.yaml").read_text(), f"preset {name}")


def preset_settings(name: str, **facts: str) -> Flat:
    """A rule applies if each fact that it names matches one of its patterns.

    The facts are workflow, task, agent, aux, and encoder: `none`, or the mode of a pretrained one.
    """
    facts = {"workflow": "train"} | facts
    preset = load_preset(name)
    if (only := preset.get("agent")) and facts.get("agent", only) != only:
        raise InputError(f"The preset {name} is for {only}, not {facts['agent']}. Use paper.")
    settings = preset_settings(preset["extends"], **facts) if "extends" in preset else {}
    for rule in preset["rules"]:
        conditions = {fact: patterns for fact, patterns in rule.items() if fact != "set"}
        if all(
            fact in facts and any(fnmatchcase(facts[fact], pattern) for pattern in patterns.split())
            for fact, patterns in conditions.items()
        ):
            settings |= flatten(rule["set"], f"preset {name}")
    return settings
