"""A run's status in words."""

from datetime import timedelta
from typing import Any

Status = dict[str, Any]
_CURVE_COLUMNS = 40
_CURVE_ROWS = 12


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def _number(value: float | None, spec: str = ",.1f") -> str:
    return "-" if value is None else format(value, spec)


def progress_lines(status: Status) -> list[str]:
    rate = status.get("frames_per_second")
    left = _duration(max(status["total_frames"] - status["frames"], 0) / rate) if rate else "-"
    return [
        f"{status['frames']:,}/{status['total_frames']:,} frames",
        f"{_number(rate)} frames/s, {_number(status.get('updates_per_second'))} updates/s",
        f"return: eval {_number(status['eval_return'])}, train {_number(status['train_return'])}",
        f"time left {left}, limited by {status['bottleneck'] or '-'}",
    ]


def result_lines(status: Status) -> list[str]:
    achieved, target = status["samples_per_insert"], status["target_samples_per_insert"]
    pacing = "free-running" if target is None else f"target {target:g}"
    lines = [
        f"{status['status'].capitalize()}: {status['frames']:,} frames and {status['updates']:,} "
        f"updates in {_duration(status['wall_seconds'])}, limited by {status['bottleneck'] or '-'}",
        f"Samples per insert: {_number(achieved, '.4g')} ({pacing})",
        f"Steps: {status['steps_produced']:,} produced, {status['steps_stored']:,} stored, "
        f"{status['steps_lost']:,} lost; {status['restarts']} restarts",
    ]
    if curve := status["eval_curve"]:
        shown = curve[:: -max(1, -(-len(curve) // _CURVE_ROWS))][::-1]
        low, high = min(0, *(value for _, value in shown)), max(value for _, value in shown)
        lines.append("Evaluation return by frame:")
        for frame, value in shown:
            bar = "#" * round(_CURVE_COLUMNS * (value - low) / (high - low or 1))
            lines.append(f"{frame:>12,} {value:>10,.1f} {bar}")
    if status["eval_success"] is not None:
        lines.append(f"Success rate: {status['eval_success']:.0%}")
    return lines


def describe(status: Status) -> list[str]:
    if "frames" not in status:
        return [f"{status['status'].capitalize()}, with no step taken yet"]
    lines = result_lines(status)
    if status["status"] == "running":
        lines.append(" | ".join(progress_lines(status)))
    lines += [f"{w['role']} {w['index']}: pid {w['pid']} on {w['node']}" for w in status["workers"]]
    return lines + ([status["error"]] if status.get("error") else [])
