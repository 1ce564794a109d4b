"""Tells a process that Paceline started from a user's program that has imported Paceline."""

_was_started_by_paceline = False


def mark_as_started_by_paceline() -> None:
    """Allows tuning that affects the whole process and cannot be undone. Entry points call it."""
    global _was_started_by_paceline
    _was_started_by_paceline = True


def was_started_by_paceline() -> bool:
    return _was_started_by_paceline
