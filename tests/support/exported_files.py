"""Plays whole episodes with an exported file, as its user would, beside `load_policy`."""

import json

import numpy as np
import onnxruntime
import pytest
import torch

import paceline
from paceline.settings.reading import read_config


def open_file(path):
    """Returns the description that the file carries, and a function of its inputs by name."""
    if path.suffix == ".onnx":
        session = onnxruntime.InferenceSession(path)
        stated = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
        return stated, lambda inputs: session.run(stated["outputs"], inputs)
    extra = {"policy.json": ""}
    module = torch.export.load(path, extra_files=extra).module()
    return json.loads(extra["policy.json"]), lambda inputs: [
        part.detach().numpy() for part in module(*map(torch.tensor, inputs.values()))
    ]


def assert_plays_as_load_policy(run, path, episodes=2):
    """The task has one field. The state starts as zeros, and is never reset but by `is_first`."""
    paceline.export(run, out=path)
    (stated, step), policy = open_file(path), paceline.load_policy(run)
    inputs = {
        name: np.zeros((1, *x["shape"]), x.get("dtype", "float32"))
        for name, x in stated["inputs"].items()
    }
    field, given, chosen = next(iter(inputs)), [], []
    with paceline.make_env(read_config(run.path / "config.yaml")["task"], **stated["env"]) as env:
        user_env = env.unwrapped.simulator.env
        user_env.step = lambda action, step=user_env.step: given.append(action) or step(action)
        for seed in range(episodes):
            observation, reward, is_first, is_over = env.reset(seed=seed)[0], 0.0, True, False
            policy.reset()
            while not is_over:
                now = {field: [observation], "is_first": [is_first], "reward": [reward]}
                inputs |= {k: np.array(v, inputs[k].dtype) for k, v in now.items() if k in inputs}
                action, *state = step(inputs)
                names = (name.removeprefix("next_") for name in stated["outputs"][1:])
                inputs |= dict(zip(names, state, strict=True))
                chosen.append(action[0])
                observation, _, terminated, truncated, info = env.step(policy(observation, reward))
                reward, is_first, is_over = info["learning_reward"], False, terminated or truncated
    assert len(stated["outputs"]) > 1 and len(given) > 2 * episodes
    assert np.array(chosen) == pytest.approx(np.array(given), abs=1e-3)
    return np.array(chosen)
