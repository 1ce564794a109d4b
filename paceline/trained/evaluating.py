"""`eval`: scores a run's saved policy."""

import os
from contextlib import closing
from typing import Any

from paceline.settings.reading import read_config
from paceline.trained.experience import experience_of_run
from paceline.trained.opening import acting_config, open_policy, require_same_spec
from paceline_actors.tasks import parse_task
from paceline_base.errors import InputError
from paceline_services.acting.held_out import HeldOutEvaluator, make_evaluator
from paceline_services.planning.seeds import derive_seed, whole_seeds
from paceline_services.records.evaluations import mean_scores, rows_of, scores_by_task
from paceline_services.system.files import write_atomically


def evaluate(
    run: str | os.PathLike[str],
    *,
    episodes: int | None = None,
    video: bool = False,
    best: bool = False,
    trust: bool = False,
) -> dict[str, Any]:
    """Scores a run's policy, as `paceline eval` does. The run's own records do not change.

    Args:
        run: A run's folder, or a `Run`.
        episodes: The number of episodes. By default it is the run's `eval.episodes`.
        video: Also films the first episode.
        best: Takes the weights of the mark that scored best, in place of the last mark's.
        trust: Allows the modules and addresses that a run or dataset from elsewhere names.

    Returns:
        What `paceline eval --json` prints, such as `eval_return` and the weights' `frame`.
    """
    directory, saved = open_policy(run, best, trust)
    changes = {} if episodes is None else {"eval.episodes": episodes}
    config = acting_config(directory, saved, trust, changes)
    # On the device that the run scored on, if it is here, since another rounds differently.
    on_gpu = config.learner.on_cuda and directory.last_record().get("eval_device") == "cuda"
    if best and config.uses_simulator:  # The episodes that chose this policy would flatter it.
        fresh_seed = whole_seeds(derive_seed(config.seed, "best policy"), 1)[0]
        config = config.model_copy(update={"seed": fresh_seed})
    experience = saved.experience or experience_of_run(directory)
    with closing(make_evaluator(config, experience, "cuda" if on_gpu else "cpu")) as evaluator:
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
    path = directory.videos / f"eval-{saved.frame}.mp4"
    if scores.video_mp4:
        write_atomically(path, scores.video_mp4)
    rows = rows_of(scores, parse_task(config.task), saved.frame, 0.0)
    workflow = read_config(directory.config).get("workflow", "train")
    return {
        "task": config.task,
        "frame": saved.frame,
        "curve_unit": "frames" if workflow == "train" else "updates",
        "episodes": count,
        **({"held_out_loss": scores.held_out_loss} if scores.held_out_errors else {}),
        "episodes_chose_the_policy": best and not config.uses_simulator,
        **mean_scores(rows),
        **({"eval_by_task": by_task} if (by_task := scores_by_task(rows)) else {}),
        "returns": [row.episode_return for row in rows],
        "video": str(path) if video else None,
    }
