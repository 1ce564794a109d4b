"""`probe`: what a frozen encoder's features hold, beside those of an untrained one."""

import logging
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from paceline.probes.plots import Geometry, draw_embedding, draw_similarity
from paceline.settings.reading import flatten
from paceline.settings.resolve import Layer, UserSettings
from paceline.settings.trust import require_trusted_agent
from paceline.trained.experience import experience_of
from paceline_actors.tasks import parse_tasks
from paceline_base.arguments import PathLike, Paths, Tasks, as_texts
from paceline_base.errors import InputError
from paceline_learner.config import ProbeConfig
from paceline_learner.diagnostics import probes
from paceline_learner.diagnostics.collapse import feature_rank
from paceline_learner.hardware.spinning import controlled_spinning
from paceline_learner.representation import Representation
from paceline_replay.datasets.held_out import EpisodeInDataset
from paceline_replay.datasets.mixture import Mixture
from paceline_replay.datasets.shard import DatasetShard
from paceline_replay.datasets.store import Dataset
from paceline_services.records.encoder_file import SavedEncoder, read_encoder
from paceline_services.records.hub import is_hub_address
from paceline_services.system import machine
from paceline_services.system.files import write_atomically, write_json

log = logging.getLogger(__name__)
PROBE_FORMAT = 1
_PLOTTED_STEPS = 3000
_TRAJECTORIES, _TRAJECTORY_STATES = 4, 100
_FLOAT_BYTES = 4
_MOST_REPEATED_SHARE = 0.25  # An Atari game's opening, which is always the same, is less.
_COMPARED = ("action_f1", "action_r2", "reward_f1", "reward_auc", "feature_rank")


def split_episodes(
    episodes: list[np.ndarray], max_steps: int, held_out_share: float, unseen: int = 0
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Returns the rows to fit on and those held out, by episode: neighbouring steps share frames.

    If the first so many episodes are `unseen` by the encoder, only those can be held out.
    """
    if len(episodes) < 2:
        raise InputError("A probe holds out whole episodes, so it needs two or more. Collect more.")
    enough = int(np.searchsorted(np.cumsum([len(rows) for rows in episodes]), max_steps)) + 1
    used = episodes[: max(enough, math.ceil(1 / held_out_share), 2)]
    kept_share = min(1.0, max_steps / sum(map(len, used)))
    used = [rows[: max(1, int(kept_share * len(rows)))] for rows in used]
    held_out = min(max(1, round(held_out_share * len(used))), len(used) - 1, unseen or len(used))
    return used[held_out:], used[:held_out]


def _seen_by_encoder(saved: SavedEncoder, episodes: list[EpisodeInDataset]) -> list[bool]:
    """Says of each episode whether the encoder may have learned from it, as data or as replay."""
    experience, run = experience_of(saved), saved.path.parent.resolve()
    return [
        experience.may_have_seen(dataset.identity(entry))
        or ("run" in dataset.origin and Path(dataset.origin["run"]).resolve() == run)
        for dataset, entry in episodes
    ]


def _geometry(projected: torch.Tensor, episodes: list[np.ndarray], max_gap: int) -> Geometry:
    numbers = np.concatenate([np.full(len(rows), n) for n, rows in enumerate(episodes)])
    steps = np.concatenate([np.arange(len(rows)) for rows in episodes])
    units, count = functional.normalize(projected), len(projected)
    similarities = {}
    for gap in range(min(max_gap + 1, count)):
        if (within := torch.from_numpy(numbers[gap:count] == numbers[: count - gap])).any():
            similarities[gap] = (units[gap:] * units[: count - gap]).sum(1)[within].mean().item()
    return Geometry(similarities, _principal_components(projected).numpy(), steps[:count])


def _principal_components(projected: torch.Tensor) -> torch.Tensor:
    """Returns each row's first two principal components."""
    centred = projected - projected.mean(0)
    directions = torch.linalg.svd(centred[:: -(-len(centred) // 500)], full_matrices=False).Vh[:2]
    return functional.pad(centred @ directions.T, (0, 2 - len(directions)))


def _trajectories(
    representation: Representation, features: torch.Tensor, episodes: list[np.ndarray]
) -> list[list[list[float]]]:
    """Returns evenly spaced states of the first few episodes, as two principal components each."""
    by_episode = features.split([len(rows) for rows in episodes])[:_TRAJECTORIES]
    spaced = [states[:: -(-len(states) // _TRAJECTORY_STATES)] for states in by_episode]
    places = _principal_components(representation.project(torch.cat(spaced)))
    return [part.tolist() for part in places.split([len(states) for states in spaced])]


@controlled_spinning()
def _score(
    representation: Representation,
    shard: DatasetShard,
    splits: tuple[list[np.ndarray], list[np.ndarray]],
    data: Mixture,
    config: ProbeConfig,
) -> tuple[dict[str, Any], Geometry]:
    fitted, held_out = (
        representation.encode(shard, np.concatenate(episodes)) for episodes in splits
    )
    # Never for rewards: that probe has no intercept, and so needs the features' mean.
    for_actions = (
        probes.standardised(fitted, held_out) if config.standardise else (fitted, held_out)
    )
    scores: dict[str, Any] = {}
    if data.spec.discrete:
        scores["action_f1"] = probes.action_f1(*for_actions, data.spec.action_size, config.epochs)
    else:
        scores["action_r2"] = probes.action_r2(*for_actions, config.iterations)
    scores |= probes.reward_scores(fitted, held_out, config.iterations)
    scores["repeated_share"] = probes.repeated_share(fitted, held_out)
    scores["reward_label"] = probes.reward_labels(fitted.rewards, held_out.rewards)[0]
    rows = np.random.default_rng(config.seed).permutation(len(held_out.features))
    projected = representation.project(held_out.features[rows[: config.rank_states]])
    scores |= {"feature_rank": feature_rank(projected).item(), "max_rank": min(projected.shape)}
    plotted = representation.project(held_out.features[:_PLOTTED_STEPS])
    geometry = _geometry(plotted, splits[1], config.max_gap_steps)
    scores["similarity_by_gap"] = list(geometry.similarities.values())
    scores["trajectories"] = _trajectories(representation, held_out.features, splits[1])
    return scores, geometry


def probe(
    run: PathLike,
    data: Paths,
    *,
    task: Tasks = None,
    preset: str | None = None,
    out: PathLike | None = None,
    trust: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Fits linear probes on a run's frozen encoder, and returns what `paceline probe --json`
    prints.

    Args:
        run: A run's folder, a file of weights, or an `hf://` address.
        data: A dataset's folder, or several.
        task: The task to probe on, if the data has several.
        preset: The preset of the `probe` settings.
        out: The folder for the scores and plots. By default it is `probe` in the run's.
        trust: Allows the modules and addresses that a run or dataset from elsewhere names.
        **options: `probe` settings, as a dictionary or as dotted keys.
    """
    request = UserSettings(Layer(None, flatten(options | {"preset": preset}, "the options")))
    request.require_only("probe", "preset", "probe")
    config = request.preset_section("probe", ProbeConfig)
    saved = read_encoder(run)
    if not trust:
        require_trusted_agent(saved.architecture, saved.path)
    datasets = [Dataset(path) for path in as_texts(data)]
    if not datasets:
        raise InputError("A probe needs a dataset. Name its directory with --data.")
    mixture = Mixture(datasets, parse_tasks(as_texts(task)))
    if len(mixture.tasks) > 1:
        raise InputError(f"The data has {', '.join(mixture.tasks)}. Choose one with --task.")
    (name,) = mixture.tasks
    saved.require_input(mixture.spec, name, from_data=True)
    (shard,) = mixture.shards(np.random.SeedSequence)
    is_seen = _seen_by_encoder(saved, mixture.episodes[name])
    unseen_first = [shard.episode_rows[number] for number in np.argsort(is_seen, kind="stable")]
    unseen = is_seen.count(False)
    device, results = torch.device("cuda" if machine.gpu_name() else "cpu"), {}
    for kind in ("trained", "random"):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(config.seed)
            representation = Representation(saved.agent, saved.aux, saved.spec, device)
            if kind == "trained":
                representation.load(saved.weights, saved.projector)
            else:
                representation.load_input_statistics(saved.weights)
            fitting = (
                config.max_feature_bytes // _FLOAT_BYTES // representation.encoder.feature_size
            )
            steps = min(config.max_steps, fitting)
            splits = split_episodes(unseen_first, steps, config.held_out_share, unseen)
            results[kind] = _score(representation, shard, splits, mixture, config)
    (scores, _), (baseline, _) = results.values()
    if scores["reward_f1"] is None:
        log.warning(
            "There is no reward_f1: in a split, '%s' is always or never so.", scores["reward_label"]
        )
    if scores["repeated_share"] > _MOST_REPEATED_SHARE:
        log.warning(
            "%.0f%% of the held-out states are among the fitted ones too, so these scores reward "
            "memory. If the episodes repeat one another, collect them with --noise.",
            100 * scores["repeated_share"],
        )
    home = Path.cwd() if is_hub_address(run) else saved.path.parent  # Not the hub's cache.
    folder = Path(out).expanduser().absolute() if out else home / "probe"
    geometries = {kind: geometry for kind, (_, geometry) in results.items()}
    plots = {"similarity": draw_similarity(geometries), "embedding": draw_embedding(geometries)}
    for plot, image in plots.items():
        write_atomically(folder / f"{plot}.png", image)
    result = {
        "format": PROBE_FORMAT,
        "encoder": saved.source if is_hub_address(run) else str(saved.path),
        "data": [str(dataset.path) for dataset in datasets],
        "task": name,
        **scores,
        "random": {key: baseline[key] for key in _COMPARED if key in baseline},
        "fitted_steps": sum(map(len, splits[0])),
        "held_out_steps": sum(map(len, splits[1])),
        "held_out_episodes": len(splits[1]),
        "is_unseen_by_encoder": unseen > 0,
        "settings": config.model_dump(),
        "plots": {plot: str(folder / f"{plot}.png") for plot in plots},
    }
    write_json(folder / "probe.json", result)
    return result
