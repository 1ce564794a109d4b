"""crowded_run.py FOLDER ACTORS: an endless run of the benchmark's emulated actors."""

import sys
from unittest.mock import patch

import paceline
from paceline.bench.crowd import crowded_run

folder, actors = sys.argv[1], int(sys.argv[2])
settings = {
    "preset": "smoke",
    "actors": actors,
    "frames": 10**9,
    "eval.every_frames": 10**9,
    "actor.simulated_forward_seconds": 0.0001,
    "learner.simulated_update_seconds": 0.01,
    "weights.store": "redis",
    "weights.publish_every_updates": 500,
    "weights.max_lag_updates": 10_000,
    "replay.slack_steps": 8 * actors,
    "replay.warmup_steps": 8 * actors,
    "replay.capacity": 100_000,
}


def train(_options, _agent, given, _seconds):
    paceline.train("gym:paceline.bench.crowd:Still", out=folder, **given)


with patch("paceline.bench.runs.steady_state", train):
    crowded_run(None, settings)
