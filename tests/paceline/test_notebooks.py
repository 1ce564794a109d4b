"""Runs in a real Jupyter kernel: progress, interrupts, and code that cells define."""

import json
import shutil

import pytest
from jupyter_kernels import jupyter_kernel, of_type
from runs import Command, metrics, summary, wait_until

import paceline
from paceline.reports.groups import group_results
from paceline.reports.runs import find_results

pytestmark = pytest.mark.long  # The example notebook is the case that `make test` runs.

CELLS = [
    """
import gymnasium, numpy as np, paceline, torch
from torch import nn

PRIZE, WIDTH = {"each step": 1.0}, 8
def picture(): return np.full((16, 16), 7, np.uint8)
""",
    """
class Corridor(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (16, 16), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return picture(), {}

    def step(self, action):
        self.steps += 1
        return picture(), PRIZE["each step"], self.steps == 5, False, {}

class Flat(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.layer = nn.Linear(int(np.prod(shape)), WIDTH)

    def forward(self, images):
        return self.layer(images.flatten(1))

class MarkConfig(paceline.ObjectiveConfig):
    offset: float = 0.0

class Values(paceline.Policy):
    def __init__(self, config, spec):
        super().__init__(config, spec)
        self.head = nn.Linear(self.encoder.feature_size, spec.action_size)

    def forward(self, observations):
        return self.head(self.encoder(observations))

class ShrinkConfig(paceline.AgentConfig):
    action_kinds = ("discrete",)
    workflows = ("train", "offline")

class Shrink(paceline.Agent):
    Config, Policy = ShrinkConfig, Values

    def __init__(self, config, context):
        super().__init__(config, context)
        self.optimizer = torch.optim.Adam(self.acting.parameters())

    def update(self, batch, weights):
        loss = self.acting(batch.states[0]).square().mean()
        paceline.minimise(loss, self.optimizer)
        return paceline.AgentStep({"loss/shrink": loss}, weights)
""",
    """
OPTIONS = {"preset": "smoke", "env.size": 16, "eval.video": False}
OWN = {"agent": {"name": Shrink, "encoder": Flat}, **OPTIONS}
""",
]
MARK = """
class Mark(paceline.Objective):
    Config = MarkConfig

    def losses(self, encoder, batch):
        return {"mark": 0 * encoder(batch.states[0]).sum() + self.config.offset + %d}
"""


@pytest.fixture
def kernel(tmp_path):
    with jupyter_kernel(tmp_path) as kernel:
        for cell in [*CELLS, MARK % 1]:
            kernel.succeed(cell)
        yield kernel


def marks(run):
    return {row["loss/mark"] for row in metrics(run) if "loss/mark" in row}


def has_updated(run):
    return (run / "config.yaml").exists() and paceline.Run(run).summary["updates"]


def interrupt(kernel, cell, run):
    """Interrupts a cell once its run has learned, and checks all that should then hold."""
    outputs = kernel.run(cell, interrupt_when=lambda: has_updated(run))
    (error,), (bar,) = of_type(outputs, "error"), of_type(outputs, "display_data")
    assert error["traceback"] == [
        f"RunInterrupted: Stopped. Continue with: paceline.resume({str(run)!r})"
    ]
    updates = of_type(outputs, "update_display_data")
    assert {update["transient"]["display_id"] for update in updates} == {
        bar["transient"]["display_id"]
    }
    last = updates[-1]["data"]["text/html"]
    assert "<progress" in last and "interrupted" in last
    stopped = summary(run)
    assert stopped["status"] == "interrupted" and stopped["weights_sha256"]
    assert stopped["restarts"] == stopped["steps_lost"] == 0
    wait_until(lambda: not kernel.children(), "the kernel's children to end", 20)
    return stopped


@pytest.mark.parametrize("serial", [True, False], ids=["serial", "ray"])
def test_an_interrupt_saves_a_run_of_cells_which_any_process_continues(serial, kernel, tmp_path):
    run, options = tmp_path / "run", f"serial={serial}, out='run', actors=1, frames=10**6, **OWN"
    stopped = interrupt(kernel, f"paceline.train(Corridor, aux=Mark, {options})", run)
    kernel.succeed(MARK % 2)
    frames = stopped["frames"] + 200
    outputs = kernel.succeed(f"run = paceline.resume('run', frames={frames})")
    assert "Mark, or something" in "".join(out["text"] for out in of_type(outputs, "stream"))
    assert (summary(run)["status"], summary(run)["frames"]) == ("finished", frames)
    assert summary(run)["user_code"] == stopped["user_code"] and marks(run) == {1}
    assert not kernel.children()

    moved = shutil.move(run, tmp_path / "moved")
    other_machine = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "XDG_STATE_HOME": str(tmp_path)}
    with Command("eval", moved, env=other_machine) as command:
        assert "--trust" in command.finish(2).stderr
    if serial:
        with Command("eval", moved, "--trust", "--json", env=other_machine) as command:
            assert json.loads(command.finish().stdout)["eval_return"] == 5
        shutil.rmtree(tmp_path / "cache")
        rebuilt = ["--out", tmp_path / "rebuilt", "--trust", "--frames", frames + 100]
        with Command("resume", moved / "checkpoints", *rebuilt, env=other_machine) as command:
            command.finish()
        assert summary(tmp_path / "rebuilt")["user_code"] == stopped["user_code"]


def test_reports_pool_runs_of_the_same_cells_and_no_others(kernel, tmp_path):
    def train(seed):
        options = f"serial=True, frames=200, seed={seed}, out='runs/{seed}', **OWN"
        kernel.succeed(f"run = paceline.train(Corridor, aux=Mark, {options})")
        return marks(run := tmp_path / f"runs/{seed}"), summary(run)["eval_return"]

    assert train(0) == ({1}, 5)
    for cell in [*CELLS, MARK % 1]:
        kernel.succeed(cell)
    assert train(1) == ({1}, 5)
    kernel.succeed(MARK % 2)
    assert train(2) == ({2}, 5)
    kernel.succeed("PRIZE['each step'] = 3.0")
    assert train(3) == ({2}, 15)
    kernel.succeed("WIDTH = 4")
    train(4)
    groups = group_results(find_results([tmp_path / "runs"])[0])
    seeds = sorted([result.seed for result in group.results] for group in groups)
    assert seeds == [[0, 1], [2], [3], [4]]
    for setting_up in ("", "import matplotlib.pyplot as plt; plt.close(plt.figure())"):
        outputs = kernel.succeed(f"{setting_up}\nrun.plot()")
        assert sum("image/png" in output.get("data", ()) for output in outputs) == 1


def test_runs_on_data_take_cells_and_show_progress(kernel, tmp_path):
    kernel.succeed(
        "run = paceline.train(Corridor, serial=True, frames=200, **OWN)\n"
        "task, only_size = run.summary['task'], {'preset': 'smoke', 'env.size': 16}\n"
        "paceline.collect_data(task, policy=run, episodes=20, out='data', actors=1, **only_size)"
    )
    pretraining = (
        "paceline.pretrain('data', objective=Mark, preset='smoke', agent={'encoder': Flat}"
    )
    interrupt(kernel, f"{pretraining}, updates=10**6, out='pretrained')", tmp_path / "pretrained")
    assert marks(tmp_path / "pretrained") == {1}
    for call in ("imitate('data', encoder='pretrained'", "offline('data', agent=Shrink"):
        outputs = kernel.succeed(f"run = paceline.{call}, preset='smoke', updates=10)")
        assert "10/10 updates" in of_type(outputs, "update_display_data")[-1]["data"]["text/html"]
