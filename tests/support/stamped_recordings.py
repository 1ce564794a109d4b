"""Episodes for other projects' writers. Every value tells its episode and step, lossy video too."""

import numpy as np

STEPS = (5, 7, 4)
INSTRUCTIONS = ("open the drawer", "öffne die Tür", "open the drawer")
HEIGHT, WIDTH = 32, 48


def image(episode, step, camera=0):
    """Upright, its top left is red. The greys of the lower quarters are the stamp."""
    frame = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    frame[: HEIGHT // 2, : WIDTH // 2, 0] = 250
    frame[: HEIGHT // 2, WIDTH // 2 :] = 200 * camera
    frame[HEIGHT // 2 :, : WIDTH // 2] = 20 * episode
    frame[HEIGHT // 2 :, WIDTH // 2 :] = 25 * step
    return frame


def read_image(frame):
    """The episode, step and camera of a (C, H, W) frame, which must be upright and RGB."""
    _, height, width = frame.shape
    corners = frame[:, height // 4 :: height // 2, width // 4 :: width // 2].astype(float)
    assert corners[0, 0, 0] > 200 and corners[1:, 0, 0].max() < 50, corners[:, 0, 0]
    greys = corners.mean(0)
    return round(greys[1, 0] / 20), round(greys[1, 1] / 25), round(greys[0, 1] / 200)


def state(episode, step):
    return np.float32([episode, step, 1000.5])


def action(episode, step):
    """In a robot's own units. The last never changes."""
    return np.float32([100 * episode + step, -step / 2, 7])
