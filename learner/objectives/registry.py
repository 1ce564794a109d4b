"""Finds an objective by name or import path. Built-in settings are found without torch."""

import importlib
from typing import Any

from learner.objectives import config
from learner.objectives.config import ObjectiveConfig
from paceline_base.errors import InputError
from paceline_base.names import did_you_mean, fold_name, refuse_file_path

BUILT_IN: dict[str, tuple[type[ObjectiveConfig], str]] = {
    "none": (ObjectiveConfig, ""),
    "taco": (config.TacoConfig, "taco:Taco"),
    "simtpr": (config.SimTprConfig, "simtpr:SimTpr"),
    "premier-taco": (config.PremierTacoConfig, "premier_taco:PremierTaco"),
    "curl": (config.CurlConfig, "momentum:Curl"),
    "atc": (config.AtcConfig, "momentum:Atc"),
    "spr": (config.SprConfig, "momentum:Spr"),
    "driml": (config.DrimlConfig, "taco:Driml"),
    "barlow-twins": (config.BarlowTwinsConfig, "comparisons:BarlowTwins"),
    "inverse-dynamics": (config.InverseDynamicsConfig, "comparisons:InverseDynamics"),
    "bc": (config.ComparisonConfig, "comparisons:BehaviourCloning"),
    "vae": (config.VaeConfig, "generative:Vae"),
    "rssm": (config.RssmConfig, "generative:Rssm"),
}
_SPELLINGS = {fold_name(name): name for name in BUILT_IN} | {
    "barlow": "barlow-twins",
    "idm": "inverse-dynamics",
    "behaviourcloning": "bc",
    "behaviorcloning": "bc",
}


def canonical_name(name: str) -> str:
    refuse_file_path(name, placeholder="Class")
    if ":" in name:
        return name
    if fold_name(name) not in _SPELLINGS:
        raise InputError(
            f"Unknown objective {name!r}.{did_you_mean(name, _SPELLINGS)} "
            f"The choices are {', '.join(BUILT_IN)}, or module:Class for your own."
        )
    return _SPELLINGS[fold_name(name)]


def objective_class(name: str) -> Any:
    from learner.objectives.base import Objective

    path = f"learner.objectives.{BUILT_IN[name][1]}" if name in BUILT_IN else name
    module, _, attribute = path.partition(":")
    try:
        found = getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise InputError(
            f"Cannot load the objective {name!r} ({type(error).__name__}: {error}). "
            "Check the module:Class path, and that the module imports from this directory."
        ) from error
    if not (isinstance(found, type) and issubclass(found, Objective)):
        raise InputError(f"The objective {name!r} must be a subclass of paceline.Objective.")
    return found


def config_class(name: str) -> type[ObjectiveConfig]:
    return BUILT_IN[name][0] if name in BUILT_IN else objective_class(name).Config
