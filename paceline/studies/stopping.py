"""Tells a study's own stop of a run from the user's, which must end the study too."""

import threading


class Stop(threading.Event):
    """The event that stops a run. A signal calls `set`, and the study calls `finish`."""

    is_finished = is_interrupted = False

    def set(self) -> None:
        self.is_interrupted = True
        super().set()

    def finish(self) -> None:
        self.is_finished = True
        super().set()
