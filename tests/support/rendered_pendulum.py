"""One of Gymnasium's MuJoCo tasks, from pixels. MuJoCo is first imported when it is made."""

import gymnasium
from gymnasium.wrappers import AddRenderObservation


def make():
    env = gymnasium.make("InvertedPendulum-v5", render_mode="rgb_array", width=32, height=32)
    return AddRenderObservation(env)


gymnasium.register("RenderedPendulum-v0", make)
