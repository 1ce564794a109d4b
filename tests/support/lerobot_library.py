"""LeRobot's own library, which must be on PYTHONPATH: see scripts/robot-test-tools.sh.

`write OUT video|image` makes the files in tests/lerobot_files, with lerobot 0.3.3 (v2.1) or 0.4.4
(v3.0). `read DIR OUT.npz` saves what the library finds in a dataset.
"""

import sys
from unittest.mock import MagicMock

import numpy as np
import stamped_recordings as stamped
import torch

# It imports torchvision, which does not load beside our torch, and needs only this of it here.
torchvision = MagicMock()
torchvision.__spec__ = MagicMock()
torchvision.transforms.ToTensor = lambda: (
    lambda image: torch.tensor(np.array(image)).permute(2, 0, 1) / 255
)
torchvision.transforms.v2.Transform = object
for name in ("torchvision", "torchvision.transforms", "torchvision.transforms.v2"):
    sys.modules[name] = torchvision
    torchvision = torchvision.transforms if name == "torchvision" else torchvision.v2

import datasets  # noqa: E402
from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset  # noqa: E402

datasets.config.TORCHVISION_AVAILABLE = False


def write(out, kind):
    shape = (stamped.HEIGHT, stamped.WIDTH, 3)
    camera = {"dtype": kind, "shape": shape, "names": ["height", "width", "channels"]}
    numbers = {"dtype": "float32", "shape": (3,), "names": None}
    features = {"observation.images.top": camera, "observation.images.wrist": camera}
    features |= {"observation.state": numbers, "action": numbers}
    dataset = LeRobotDataset.create("local/stamped", 30, features, out, use_videos=kind == "video")
    for episode, (steps, task) in enumerate(zip(stamped.STEPS, stamped.INSTRUCTIONS, strict=True)):
        for step in range(steps):
            frame = {
                "observation.images.top": stamped.image(episode, step, 0),
                "observation.images.wrist": stamped.image(episode, step, 1),
                "observation.state": stamped.state(episode, step),
                "action": stamped.action(episode, step),
            }
            if CODEBASE_VERSION == "v3.0":
                dataset.add_frame(frame | {"task": task})
            else:
                dataset.add_frame(frame, task)
        dataset.save_episode()
    if CODEBASE_VERSION == "v3.0":
        dataset.finalize()


def read(folder, out):
    dataset = LeRobotDataset("local/exported", folder, delta_timestamps={"action": [0, 1 / 30]})
    rows = [dataset[index] for index in range(len(dataset))]
    columns = {key: np.array([np.asarray(row[key]) for row in rows]) for key in rows[0]}
    np.savez(out, mean_action=dataset.meta.stats["action"]["mean"], **columns)


if __name__ == "__main__":
    {"write": write, "read": read}[sys.argv[1]](*sys.argv[2:])
