import os
import time

import paceline


class SlowConfig(paceline.ObjectiveConfig):
    brake: str


class Slow(paceline.Objective):
    """Holds the learner up while the file `brake` exists."""

    Config = SlowConfig

    def losses(self, encoder, batch):
        time.sleep(0.3 * os.path.exists(self.config.brake))
        return {}
