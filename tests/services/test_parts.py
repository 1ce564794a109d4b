import struct
import sys

import pytest
from runs import Command
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import masked_crc32c

from paceline_services.planning.seeds import derive_seed, whole_seeds
from paceline_services.records.directory import RunDirectory
from paceline_services.records.metrics_log import MetricsLog
from paceline_services.system.machine import memory_bytes


def test_every_actor_incarnation_and_purpose_has_seeds_of_its_own():
    streams = [
        derive_seed(s, p, i, n)
        for s in (0, 1)
        for p in ("envs", "policy")
        for i in (0, 1)
        for n in (0, 1)
    ]
    assert len({seed for stream in streams for seed in whole_seeds(stream, 4)}) == 64


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")],
)
def test_a_containers_memory_limit_counts(membership, file, tmp_path):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("123456789\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "cgroup").write_text(membership)
    assert memory_bytes(tmp_path, tmp_path / "cgroup") == 123456789


def test_tensorboard_events_follow_the_metrics_through_a_rollback(tmp_path):
    directory = RunDirectory(tmp_path)
    log = MetricsLog(directory, 0)
    for frame in (10, 20, 30):
        log.append({"frame": frame, "updates": frame, "loss/critic": 1.0})
    log = MetricsLog(directory, rows_kept=2)
    assert not log.accepts(20, 25)
    log.append({"frame": 10**10, "updates": 25, "loss/critic": 2.0})
    data, events = next(directory.tensorboard.iterdir()).read_bytes(), []
    while data:
        (length,) = struct.unpack_from("<Q", data)
        for part, checksum_at in ((data[:8], 8), (data[12 : 12 + length], 12 + length)):
            assert struct.unpack_from("<I", data, checksum_at) == (masked_crc32c(part),)
        events.append(Event.FromString(data[12 : 12 + length]))
        data = data[16 + length :]
    logged = [
        (e.step, v.simple_value) for e in events for v in e.summary.value if v.tag == "loss/critic"
    ]
    assert logged == [(10, 1), (20, 1), (10**10, 2)]


SERIAL_RUN_IN_A_PROGRAM = """
import numpy, paceline, psutil, torch

def freed_memory_is_returned():
    before = psutil.Process().memory_info().rss
    numpy.ones(2**25)
    return psutil.Process().memory_info().rss - before < 2**27

torch.set_num_threads(3)
paceline.train("gym:toy_envs:Centre-v0", preset="smoke", serial=True, frames=8, env={"size": 24})
print(freed_memory_is_returned(), torch.get_num_threads(), float(torch.tensor(1e-40)) > 0)

from paceline_base.process import mark_as_started_by_paceline
from paceline_learner.hardware.allocator import keep_freed_memory
mark_as_started_by_paceline()
keep_freed_memory()
print(freed_memory_is_returned())
"""


def test_a_users_process_keeps_its_allocator_and_torchs_settings(tmp_path):
    with Command("-c", SERIAL_RUN_IN_A_PROGRAM, program=[sys.executable], cwd=tmp_path) as program:
        assert program.finish().stdout.split() == ["True", "3", "True", "False"]
