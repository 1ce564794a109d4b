"""A callback as a user would write it."""

import paceline


class StopAtFirstScore(paceline.Callback):
    def on_evaluation(self, scores):
        raise LookupError("enough")
