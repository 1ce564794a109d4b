"""A run's status in words."""

from datetime import timedelta

from paceline_base.names import counted
from paceline_learner.diagnostics.clipping import CLIPPED_SHARE, clipping_warning
from paceline_services.records.directory import Status

_CURVE_COLUMNS = 40
_CURVE_ROWS = 12


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def _number(value: float | None, spec: str = ",.1f") -> str:
    return "-" if value is None else format(value, spec)


def curve_unit(status: Status) -> str:
    return status.get("curve_unit", "frames")


def _features(status: Status) -> str:
    rank, similarity = status["feature_rank"], status["feature_similarity"]
    return f"feature rank {_number(rank, '.0f')}, similarity {_number(similarity, '.3f')}"


def progress_lines(status: Status) -> list[str]:
    unit = curve_unit(status)
    done, total, rate = status[unit], status[f"total_{unit}"], status.get(f"{unit}_per_second")
    left = _duration(max(total - done, 0) / rate) if rate else "-"
    rates = f"{_number(status.get('updates_per_second'))} updates/s"
    scores = f"return: eval {_number(status['eval_return'])}"
    if unit == "frames":
        rates = f"{_number(rate)} frames/s, {rates}"
        scores += f", train {_number(status['train_return'])}"
    elif status["workflow"] == "pretrain":
        scores = _features(status)
    elif status["task"].startswith("robot:"):
        scores = f"held-out loss {_number(status.get('held_out_loss'), '.4g')}"
    limit = f"time left {left}, limited by {status['bottleneck'] or '-'}"
    return [f"{done:,}/{total:,} {unit}", rates, scores, limit]


def _count_lines(status: Status) -> list[str]:
    if curve_unit(status) == "updates":
        return [
            f"{status['status'].capitalize()}: {status['updates']:,} updates in "
            f"{_duration(status['wall_seconds'])}, on {status['data_steps']:,} steps of "
            f"{counted(status['data_episodes'], 'episode')}",
            _features(status).capitalize(),
        ]
    achieved, target = status["samples_per_insert"], status["target_samples_per_insert"]
    pacing = "free-running" if target is None else f"target {target:g}"
    return [
        f"{status['status'].capitalize()}: {status['frames']:,} frames and {status['updates']:,} "
        f"updates in {_duration(status['wall_seconds'])}, limited by {status['bottleneck'] or '-'}",
        f"Samples per insert: {_number(achieved, '.4g')} ({pacing})",
        f"Steps: {status['steps_produced']:,} produced, {status['steps_stored']:,} stored, "
        f"{status['steps_lost']:,} lost; {counted(status['restarts'], 'restart')}",
    ]


def _setup_lines(status: Status) -> list[str]:
    """Says what the run chose by itself. Runs of earlier releases have none of these keys."""
    lines = []
    if choice := status.get("actor_choice"):
        wide = f" of {choice['envs']} environments" * (choice["envs"] > 1)
        lines.append(f"Chose {counted(choice['actors'], 'actor')}{wide}: {choice['reason']}")
    if cache := status.get("compiler_cache"):
        seconds, path = status["first_update_seconds"], status["update_path"]
        lines.append(f"Updates are {path}. The first took {seconds:,.1f} s, with a {cache} cache")
    return lines


def task_lines(scores: Status) -> list[str]:
    return [
        f"  {task:<32} return {means['eval_return']:>9,.1f}"
        + ("" if means["eval_success"] is None else f", success {means['eval_success']:.0%}")
        for task, means in scores.get("eval_by_task", {}).items()
    ]


def result_lines(status: Status) -> list[str]:
    lines = _count_lines(status) + _setup_lines(status)
    if curve := status["eval_curve"]:
        shown = curve[:: -max(1, -(-len(curve) // _CURVE_ROWS))][::-1]
        low, high = min(0, *(value for _, value in shown)), max(value for _, value in shown)
        lines.append(f"Evaluation return by {curve_unit(status)[:-1]}:")
        for frame, value in shown:
            bar = "#" * round(_CURVE_COLUMNS * (value - low) / (high - low or 1))
            lines.append(f"{frame:>12,} {value:>10,.1f} {bar}")
    if held_out := status.get("held_out_curve"):
        lines.append("Held-out loss by update:")
        lines += [f"{update:>12,} {loss:>10.4g}" for update, loss in held_out[-_CURVE_ROWS:]]
    if status["eval_success"] is not None:
        lines.append(f"Success rate: {status['eval_success']:.0%}")
    lines += task_lines(status)
    if warning := clipping_warning(status.get(CLIPPED_SHARE)):
        lines.append(f"Warning: {warning}")
    return lines


def describe(status: Status) -> list[str]:
    if "total_frames" not in status:
        progress = "no step taken yet" if status["frames"] == 0 else "no record of its progress"
        return [f"{status['status'].capitalize()}, with {progress}"]
    lines = result_lines(status)
    if status["status"] == "running":
        lines.append(" | ".join(progress_lines(status)))
    lines += [f"{w['role']} {w['index']}: pid {w['pid']} on {w['node']}" for w in status["workers"]]
    return lines + ([status["error"]] if status.get("error") else [])
