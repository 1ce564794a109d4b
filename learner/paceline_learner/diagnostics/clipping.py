"""Watches for targets that pile up beyond a distribution's atoms, where they all look alike."""

import logging

log = logging.getLogger(__name__)
CLIPPED_SHARE = "clipped_target_share"  # In metrics and in the summary.
_WARNING_SHARE = 0.01
_RECENT_UPDATES = 1000


def clipping_warning(share: float | None) -> str | None:
    if share is None or share < _WARNING_SHARE:
        return None
    return (
        f"{share:.0%} of the recent targets lie outside agent.value_min to agent.value_max, "
        "so the agent cannot tell those returns apart. Unless the range must be a paper's, "
        "start a run with a wider one. Rainbow fits its range to the rewards if both are null."
    )


class ClippingWatch:
    def __init__(self) -> None:
        self._share = 0.0
        self._updates = 0
        self._has_warned = False

    def add(self, share: float, updates: int) -> float:
        """Takes the mean share of some updates, and returns that of about the last thousand."""
        self._updates = min(self._updates + updates, max(_RECENT_UPDATES, updates))
        self._share += (share - self._share) * updates / self._updates
        if not self._has_warned and (warning := clipping_warning(self._share)):
            self._has_warned = True
            log.warning("%s", warning)
        return self._share
