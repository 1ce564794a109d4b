"""Expands a study's axes into its points, and checks every point before any runs."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from paceline.runs.training import check_options, check_run
from paceline.settings.reading import Flat, flatten, parse_yaml
from paceline.settings.resolve import FLAG_KEYS
from paceline.studies.setups import MODES, Setup
from paceline_actors.config import MOST_ACTORS
from paceline_base.errors import InputError, prefixed_errors
from paceline_services.planning.config import RunConfig

MOST_POINTS = 500
ACTORS_KEY, SHARDS_KEY = FLAG_KEYS["actors"], FLAG_KEYS["shards"]
_RATIO_KEY = "replay.samples_per_insert"
_CANNOT_RUN = "The study cannot run this point: {}. "
_ENDLESS = 10**12
# Only the runs to a target score end or are evaluated, and only they take these from the user.
ENDLESS_SETTINGS = {"frames": _ENDLESS, "eval.every_frames": _ENDLESS, "eval.at_start": False}
OWN_SETTINGS = {"checkpoint.every_seconds": _ENDLESS, "checkpoint.url": None, "serial": False}


def parse_vary(arguments: Sequence[str]) -> dict[str, list[Any]]:
    """Reads the arguments of `--vary`, each of which is `KEY=V1,V2`."""
    axes: dict[str, list[Any]] = {}
    for argument in arguments:
        key, _, values = (part.strip() for part in argument.partition("="))
        if not key or not values.strip(", "):
            raise InputError(f"--vary {argument!r} should be KEY=V1,V2, such as actor.envs=1,4.")
        if re.search(r"\d,0\d\d(,|$)", values):
            raise InputError(
                f"--vary {argument} has a comma within a number, where commas separate the values. "
                "Write 10000 or 10k."
            )
        if key in axes:
            raise InputError(f"--vary names {key} twice. Give all of its values in one.")
        axes[key] = parse_yaml(f"[{values}]", f"--vary {key}", key)
    return axes


@dataclass(frozen=True)
class Design:
    """The points of a study.

    Attributes:
        settings: The user's settings that all points share.
        keys: The varied settings, in the order in which they were given.
        counts: The numbers of actors at which each setup is measured, from the fewest up.
    """

    task: str
    settings: Flat
    keys: list[str]
    counts: dict[Setup, list[int]]

    def options(self, setup: Setup, actors: int | None, is_endless: bool) -> Flat:
        """Returns the arguments of `train` for a run at this point."""
        options = {"task": self.task} | self.settings | setup.varied | OWN_SETTINGS
        options |= {"shards": setup.shards} | ({} if actors is None else {"actors": actors})
        if setup.mode == "free-running":
            options[_RATIO_KEY] = None
        return options | (ENDLESS_SETTINGS if is_endless else {})

    def check_in_full(self, setup: Setup, address: str | None, has_target: bool) -> None:
        """Makes the checks that need the task's simulator, and so take a second or two."""
        most = self.counts[setup][-1]
        with prefixed_errors(_CANNOT_RUN.format(setup.label_at(most))):
            check_run(self.options(setup, most, is_endless=not has_target), address)


def _canonical_axes(vary: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {}
    for given, values in vary.items():
        (key,) = flatten({given: True}, "--vary")
        if (key := FLAG_KEYS.get(key, key)) in axes:
            raise InputError(f"--vary names {key} twice. Give all of its values in one.")
        if isinstance(values, str | Mapping) or not hasattr(values, "__len__") or not len(values):
            raise InputError(f"To vary {key}, give a list of its values, such as [1, 4].")
        axes[key] = list(values)
    return axes


def _take_counts(
    axes: dict[str, list[Any]], key: str, flag: str, given: Sequence[int] | None
) -> list[int] | None:
    """Removes from the axes a count that has a flag of its own, and returns its values."""
    if key in axes and given is not None:
        raise InputError(f"{flag} and --vary {key} name the same axis. Keep one.")
    if (counts := axes.pop(key, given)) is None:
        return None
    if not len(counts) or any(count not in range(1, MOST_ACTORS + 1) for count in counts):
        raise InputError(
            f"{flag} should be whole numbers from 1 to {MOST_ACTORS:,} for {key}, such as 1,2,4."
        )
    return sorted({int(count) for count in counts})


def _refuse_clashes(settings: Flat, keys: Sequence[str], has_target: bool) -> None:
    given = {FLAG_KEYS.get(key, key) for key in settings}
    if clash := given & {ACTORS_KEY, SHARDS_KEY} or {*given, *keys} & OWN_SETTINGS.keys():
        raise InputError(f"A study sets {min(clash)} itself. Remove it.")
    if not has_target and (clash := {*given, *keys} & ENDLESS_SETTINGS.keys()):
        raise InputError(f"A study sets {min(clash)} itself. Remove it, or add --target-score.")
    if "seed" in keys:
        raise InputError("A study gives each repeat a seed of its own. Use --repeats, not --vary.")
    if clash := given & {*keys}:
        raise InputError(f"{min(clash)} is both set and varied. Keep one of the two.")


def _value_in(config: RunConfig, key: str, given: Any) -> Any:
    """Returns a value as the run reads it, so that `1k` and `1000` are one point."""
    found = config.model_dump(mode="json")
    for part in key.split("."):
        if not isinstance(found, dict) or part not in found:
            return given
        found = found[part]
    return found


def _resolved(
    design: Design, setup: Setup, actors: list[int] | None, has_target: bool
) -> tuple[Setup, list[int]]:
    """Checks a setup's settings, and returns it with its values as the run reads them."""
    most = actors[-1] if actors else None
    options = design.options(setup, most, is_endless=not has_target)
    config = check_options(options.pop("task"), options)
    if setup.mode == "fixed" and config.replay.samples_per_insert is None:
        raise InputError(
            f"These settings have no ratio to fix. Give {_RATIO_KEY}, or use --modes free-running."
        )
    if config.actor.is_auto:
        raise InputError("A study needs fixed numbers of actors. Give --actors, such as 1,2,4.")
    varied = {key: _value_in(config, key, value) for key, value in setup.varied.items()}
    return Setup(setup.mode, setup.shards, varied), actors or [config.actor.first_count]


def _setups(modes: Sequence[str], shards: list[int], axes: dict[str, list[Any]]) -> Iterator[Setup]:
    """Yields each combination. A free-running one has no ratio, whichever ratios are varied."""
    if "fixed" not in modes and _RATIO_KEY in axes:
        raise InputError(f"A free-running study has no {_RATIO_KEY} to vary. Use --modes fixed.")
    for mode, shard_count, *values in product(dict.fromkeys(modes), shards, *axes.values()):
        varied = dict(zip(axes, values, strict=True))
        if _RATIO_KEY in varied and (mode == "free-running" or varied[_RATIO_KEY] is None):
            yield Setup("free-running", shard_count, varied | {_RATIO_KEY: None})
        else:
            yield Setup(mode, shard_count, varied)


def design_study(
    task: str,
    settings: Flat,
    actors: Sequence[int] | None,
    shards: Sequence[int] | None,
    modes: Sequence[str],
    vary: Mapping[str, Sequence[Any]],
    has_target: bool,
) -> Design:
    """Returns a study's points, once the settings of each have been checked."""
    if unknown := set(modes or [""]) - set(MODES):
        raise InputError(f"Unknown mode {min(unknown)!r}. The choices are {' and '.join(MODES)}.")
    axes = _canonical_axes(vary)
    _refuse_clashes(settings, keys := list(axes), has_target)
    actor_counts = _take_counts(axes, ACTORS_KEY, "--actors", actors)
    shard_counts = _take_counts(axes, SHARDS_KEY, "--shards", shards) or [1]
    sizes = [len(set(modes)), len(actor_counts or [1]), len(shard_counts), *map(len, axes.values())]
    if (points := math.prod(sizes)) > MOST_POINTS:
        raise InputError(
            f"This study has {points:,} points, and the limit is {MOST_POINTS}. Give fewer values, "
            "or split it into several studies."
        )
    design = Design(task, settings, keys, {})
    for given in _setups(modes, shard_counts, axes):
        with prefixed_errors(_CANNOT_RUN.format(given.label)):
            setup, counts = _resolved(design, given, actor_counts, has_target)
        design.counts[setup] = counts
    return design
