"""A local run that asks for what its machine lacks learns so at once, and reads the right GPU."""

import sys
from types import SimpleNamespace

import pytest
import torch

import paceline
from paceline.runs import launching
from paceline_services.distributed.starting import runtime
from paceline_services.learning.gpu_load import gpu_busy
from paceline_services.planning.task_facts import probe_here
from paceline_services.system import machine

TASK = "gym:toy_envs:Centre-v0"


@pytest.fixture
def one_gpu(monkeypatch):
    monkeypatch.setattr(machine, "gpu_name", lambda: "a GPU")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(machine, "gpu_memory_bytes", lambda index: 80 * 10**9)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,9")  # The machine has no GPU 9.


def test_a_private_ray_is_told_of_the_gpus_that_torch_sees(one_gpu, monkeypatch):
    def start(**options):
        raise Exception(f"asked for {options['num_gpus']} GPU")

    monkeypatch.setattr(runtime, "_init", start)
    assert machine.gpu_ids() == ["3"]
    with pytest.raises(paceline.RunFailedError, match="asked for 1 GPU"), runtime.local_ray():
        pass


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"learner.device": "cuda:1"}, "torch finds 1 GPU. Use learner.device=cuda:0"),
        ({"learner.device": "cuda", "learner.count": 2}, "2 learners need a GPU each"),
    ],
)
def test_a_run_or_a_study_that_lacks_a_gpu_is_refused(
    options, words, one_gpu, tmp_path, monkeypatch
):
    monkeypatch.setattr(launching, "probe_in_child", lambda task, env, **_: probe_here(task, env))
    with pytest.raises(paceline.InputError, match=words):
        paceline.train(TASK, preset="smoke", out=tmp_path / "run", **options)
    with pytest.raises(paceline.InputError, match=words):
        paceline.study(TASK, preset="smoke", out=tmp_path / "study", actors=[1], **options)


def test_a_sweep_that_lacks_a_gpu_starts_no_job(one_gpu, tmp_path):
    methods = "{one: {learner.device: cpu}, two: {learner.device: cuda, learner.count: 2}}"
    (tmp_path / "sweep.yaml").write_text(f"tasks: atari:Pong\nmethods: {methods}")
    with pytest.raises(paceline.InputError, match=r"two.*2 learners need a GPU each"):
        paceline.sweep(tmp_path / "sweep.yaml", out=tmp_path / "out", preset="smoke")
    assert not (tmp_path / "out").exists()


def test_a_run_that_asks_for_more_cores_than_there_are_says_so(
    tmp_path, monkeypatch, caplog, no_pictures
):
    monkeypatch.setattr(machine, "core_count", lambda: 1)
    options = {"learner.threads": 2, "frames": 16, "eval.video": False, "env.size": 24}
    paceline.train(TASK, preset="smoke", serial=True, out=tmp_path, **options)
    assert "learner.threads asks for 2 cores in all, and this machine has 1" in caplog.text


def test_the_load_is_that_of_the_learners_gpu_however_nvml_numbers_it(monkeypatch):
    loads = {"GPU-slow": 10, "GPU-fast": 90}  # NVML's order, which is the reverse of CUDA's.
    nvml = SimpleNamespace(
        nvmlInit=lambda: None,
        nvmlDeviceGetHandleByUUID=loads.__getitem__,
        nvmlDeviceGetUtilizationRates=lambda load: SimpleNamespace(gpu=load),
    )
    monkeypatch.setitem(sys.modules, "pynvml", nvml)
    gpus = [SimpleNamespace(uuid=name) for name in ("fast", "slow", "a slice")]
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: gpus[device.index])
    assert [gpu_busy(torch.device("cuda", index)) for index in range(3)] == [0.9, 0.1, None]
