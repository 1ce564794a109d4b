"""`eval`: scores a run's saved policy, as it was trained or under other conditions."""

import json
import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import xxhash

from paceline.cells.naming import import_path
from paceline.settings.reading import Flat, flatten
from paceline.trained.conditions import Condition
from paceline.trained.experience import experience_of_run
from paceline.trained.opening import acting_config, open_policy, require_same_spec, stored_settings
from paceline_actors.tasks import parse_task
from paceline_base.arguments import PathLike
from paceline_base.errors import InputError
from paceline_services.acting.held_out import HeldOutEvaluator, make_evaluator
from paceline_services.planning.config import RunConfig
from paceline_services.planning.role_plans import EvaluationPlan
from paceline_services.planning.seeds import derive_seed, whole_seeds
from paceline_services.planning.task_facts import probe_here
from paceline_services.records.directory import RunDirectory
from paceline_services.records.evaluation_file import EVALUATION_FILE, write_evaluation
from paceline_services.records.evaluations import mean_scores, rows_of, scores_by_task
from paceline_services.records.policy_file import SavedPolicy
from paceline_services.records.weights_source import WeightsSource
from paceline_services.system.files import write_atomically


def evaluate(
    run: PathLike,
    *,
    task: str | Callable[..., Any] | None = None,
    episodes: int | None = None,
    video: bool = False,
    best: bool = False,
    out: PathLike | None = None,
    trust: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Scores a run's policy, as `paceline eval` does. The run's own records do not change.

    Args:
        run: A run's folder, a `Run`, a policy's file, or an `hf://` address.
        task: Another task to score it on, as `train` takes one. Its observations and actions must
            have the same shapes.
        episodes: The number of episodes. By default it is the run's `eval.episodes`.
        video: Also films the first episode.
        best: Takes the weights of the mark that scored best, in place of the last mark's.
        out: A folder in which to store the result, for reports.
        trust: Allows the modules and addresses that a run or dataset from elsewhere names.
        **options: `env` settings in place of the run's, as a dictionary or as dotted keys.

    Returns:
        What `paceline eval --json` prints, such as `eval_return`, the weights' `frame`, the
        `changes` to the run's task and settings, and the scores without them in `as_trained`.
    """
    folder = None if out is None else _unused_folder(out)
    directory, saved = open_policy(run, best, trust)
    is_finished = (status := directory.last_record()).get("status") == "finished"
    best, given = best or saved.is_best, flatten(options, "the options")
    task = f"gym:{import_path(task)}" if callable(task) else task
    trained, given = as_trained_config(directory, saved, trust, episodes, given)
    if best and trained.uses_simulator:  # The episodes that chose this policy would flatter it.
        fresh_seed = whole_seeds(derive_seed(trained.seed, "best policy"), 1)[0]
        trained = trained.model_copy(update={"seed": fresh_seed})
    condition = Condition.of(trained, task, given)
    if condition.reshaping_keys:
        condition.require_fit(
            saved.spec, probe_here(condition.config.task, condition.config.env).spec
        )
    if folder:
        folder.mkdir(parents=True, exist_ok=True)  # Better to fail now than after the episodes.
    scores, film = _score(directory, saved, condition.config, video)
    # Played again, so that the two sides share their weights, seeds and renderer.
    as_trained = _score(directory, saved, trained, False)[0] if condition.changes else scores
    path = folder / "evaluation.mp4" if folder else _video_path(directory, saved, condition.changes)
    if film:
        write_atomically(path, film)
    workflow = stored_settings(directory, saved).get("workflow", "train")
    result = scores | {
        "frame": saved.frame,
        "curve_unit": "frames" if workflow == "train" else "updates",
        "episodes_chose_the_policy": best and not trained.uses_simulator,
        "changes": condition.changes,
        "as_trained": as_trained,
        "video": str(path) if video else None,
    }
    if folder:
        relative = os.path.relpath(directory.path.resolve(), folder.resolve())
        origin = {
            "run": relative if directory.is_run else directory.name,
            "weights_sha256": status.get("weights_sha256") if is_finished else None,
            "best": best,
            "condition": condition.asked,
        }
        write_evaluation(folder, origin | result)
    return result


def as_trained_config(
    source: WeightsSource, saved: SavedPolicy, trust: bool, episodes: int | None, given: Flat
) -> tuple[RunConfig, Flat]:
    """Returns the settings under which a policy was trained, and those of `given` that are changes.

    What a lone file leaves out, such as a local path, is part of its own task and no change.
    """
    withheld = stored_settings(source, saved).get("withheld", ())
    own = {key: given[key] for key in withheld if key in given}
    counts = {} if episodes is None else {"eval.episodes": episodes}
    trained = acting_config(source, saved, trust, own | counts)
    if not (trained.uses_simulator or trained.data.paths):
        raise InputError(
            f"{trained.task} has no simulator, and a policy's file does not name the episodes "
            "that were held out. Give its run's folder."
        )
    return trained, {key: value for key, value in given.items() if key not in own}


def _unused_folder(out: PathLike) -> Path:
    place = RunDirectory(out)
    if place.path.is_file() or place.config.exists() or (place.path / EVALUATION_FILE).exists():
        raise InputError(
            f"{place.path} is a file, or holds a run or an evaluation. Choose another --out."
        )
    return place.path


def _video_path(directory: RunDirectory, saved: SavedPolicy, changes: dict[str, Flat]) -> Path:
    """Returns a path for these changes alone, so that no video replaces the ordinary one."""
    digest = xxhash.xxh32_hexdigest(json.dumps(changes, sort_keys=True, default=str).encode())
    return directory.videos / f"eval-{saved.frame}{f'-changed-{digest}' if changes else ''}.mp4"


def _score(
    directory: WeightsSource, saved: SavedPolicy, config: RunConfig, video: bool
) -> tuple[dict[str, Any], bytes | None]:
    """Returns the policy's scores under these settings, and the video if one was asked for."""
    # On the device that the run scored on, if it is here, since another rounds differently.
    on_gpu = config.learner.on_cuda and directory.last_record().get("eval_device") == "cuda"
    experience = saved.experience or experience_of_run(directory)
    plan = EvaluationPlan.of(config, experience)
    with closing(make_evaluator(plan, "cuda" if on_gpu else "cpu")) as evaluator:
        require_same_spec(directory, saved, evaluator.spec)
        count = config.episodes_per_mark
        if isinstance(evaluator, HeldOutEvaluator) and not (
            count := min(count, evaluator.episodes)
        ):
            raise InputError(
                f"{config.task} has no simulator, and this run held out no episode that its "
                "weights are known not to have learned from."
            )
        scores = evaluator.score(saved.weights, saved.frame, range(count), video)
    rows = rows_of(scores, parse_task(config.task), saved.frame, 0.0)
    return {
        "task": config.task,
        "episodes": count,
        **({"held_out_loss": scores.held_out_loss} if scores.held_out_errors else {}),
        **mean_scores(rows),
        **({"eval_by_task": by_task} if (by_task := scores_by_task(rows)) else {}),
        "returns": [row.episode_return for row in rows],
    }, scores.video_mp4
