"""Tells a process that Paceline started from a user's program that has imported Paceline."""

import gc

# Python's 10 scans every object again and again as torch is imported, for a fifth of that time.
_FULL_COLLECTION_THRESHOLD = 100
_was_started_by_paceline = False


def mark_as_started_by_paceline() -> None:
    """Allows tuning that affects the whole process and cannot be undone. Entry points call it."""
    global _was_started_by_paceline
    _was_started_by_paceline = True
    gc.set_threshold(*gc.get_threshold()[:2], _FULL_COLLECTION_THRESHOLD)


def was_started_by_paceline() -> bool:
    return _was_started_by_paceline
