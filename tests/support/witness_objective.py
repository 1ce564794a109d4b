"""Notes which of `Stamped`'s steps each update sees."""

from toy_envs import read_stamp

import paceline


class WitnessConfig(paceline.ObjectiveConfig):
    log: str


class Witness(paceline.Objective):
    Config = WitnessConfig
    traceable = False

    def losses(self, encoder, batch):
        newest = (state[-1:].numpy() for states in batch.states.values() for state in states)
        with open(self.config.log, "a") as file:
            print(",".join("{} {}".format(*read_stamp(frame)) for frame in newest), file=file)
        return {}
