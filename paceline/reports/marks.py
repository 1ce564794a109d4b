"""Gives each evaluation the mark for which it was scheduled, so that runs can be compared at it."""

from collections.abc import Sequence

from paceline.settings.reading import Flat

_LATE_SHARE = 0.01


def scheduled_marks(frames: Sequence[int], settings: Flat, is_finished: bool) -> list[int]:
    """Returns the mark of each of a run's evaluations, given the rising frames at which they came.

    An evaluation comes late when a fault costs steps, or when a mark falls within a step of an
    actor's environments. One that follows no mark closely keeps its frame, as the former end of an
    extended run does. A finished run's last evaluation is that of its budget.
    """
    if settings.get("workflow", "train") != "train":  # Updates are counted one by one.
        return list(frames)
    every, budget, envs = settings["eval.every_frames"], settings["frames"], settings["actor.envs"]
    step_frames = settings["env.action_repeat"] * (1 if envs == "auto" else envs)
    interval = -(-every // step_frames) * step_frames
    # Rounding up to whole steps adds up from mark to mark, which matters only if steps are wide.
    named_interval = every if interval - every <= _LATE_SHARE * every else interval
    chunk_frames = step_frames * settings["replay.chunk_steps"]
    marks: list[int] = []
    for frame in frames:
        number, late = divmod(frame, interval)
        mark = number * named_interval
        is_scheduled = number > 0 or settings["eval.at_start"]
        is_close = late <= max(chunk_frames, _LATE_SHARE * frame)
        marks.append(mark if is_scheduled and is_close and mark not in marks[-1:] else frame)
    if is_finished and frames and frames[-1] >= budget:
        marks[-1] = budget
    return marks
