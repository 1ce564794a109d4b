"""That a held-out score is of episodes that nothing behind the run has learned from."""

import shutil

import h5py
import numpy as np
import pytest
import yaml

import paceline
from paceline_replay.datasets.mixture import Mixture
from paceline_replay.datasets.shard import DatasetShard
from paceline_replay.datasets.store import Dataset
from paceline_services.acting.held_out import HeldOutEvaluator
from paceline_services.records.tensor_file import opened_tensors, write_tensors

pytestmark = pytest.mark.usefixtures("no_pictures")

QUICK = {"preset": "smoke", "updates": 2}
CLONE = QUICK | {"eval.video": False}


def recording(folder, numbers):
    """Imports episodes whose actions differ in range, and each of which has a length of its own."""
    folder.mkdir(parents=True)
    with h5py.File(folder / "arm.hdf5", "w") as file:
        for number in numbers:
            rng, steps = np.random.default_rng(number), 6 + number
            file[f"data/demo_{number}/obs/state"] = rng.normal(size=(steps, 3))
            file[f"data/demo_{number}/actions"] = number * rng.normal(size=(steps, 2))
    return paceline.import_data(folder / "arm.hdf5", out=folder / "data", preset="smoke")["path"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return recording(tmp_path_factory.mktemp("arm") / "all", range(20))


@pytest.fixture
def used(monkeypatch):
    """The episodes, by length, that any learner's shards held, and that any evaluator played."""
    found = {"learned": set(), "scored": set()}
    build, play = DatasetShard.__init__, HeldOutEvaluator._play

    def watch_shard(self, spec, episodes, *arguments, **options):
        found["learned"] |= {entry.steps for _, entry in episodes}
        build(self, spec, episodes, *arguments, **options)

    def watch_play(self, episode, *arguments):
        found["scored"].add(episode.steps)
        return play(self, episode, *arguments)

    monkeypatch.setattr(DatasetShard, "__init__", watch_shard)
    monkeypatch.setattr(HeldOutEvaluator, "_play", watch_play)
    return found


def held_out(paths, share):
    mixture = Mixture([Dataset(path) for path in paths], held_out_share=share)
    return {entry.steps for _, entry in mixture.held_out}


def test_the_split_follows_the_episodes_and_not_their_places(data, tmp_path):
    tenth, third = held_out([data], 0.1), held_out([data], 0.3)
    assert (len(tenth), len(third)) == (2, 6) and tenth < third
    numbers = [steps - 6 for steps in tenth]
    others = [number for number in range(20) if number not in numbers][:8]
    assert held_out([recording(tmp_path / "fewer", numbers + others)], 0.2) == tenth


@pytest.mark.parametrize("start", ["encoder", "file"])
def test_pretraining_leaves_out_what_cloning_and_probes_are_scored_on(start, data, used, tmp_path):
    run = paceline.pretrain(data, objective="bc", out=tmp_path / "pre", **QUICK)
    source = run if start == "encoder" else shutil.copy(run.path / "encoder.safetensors", tmp_path)
    clone = paceline.imitate(data, encoder=source, out=tmp_path / "clone", **CLONE)
    assert used["scored"] == held_out([data], 0.1) and not used["scored"] & used["learned"]
    assert clone.summary["inherited"] == {
        "frames": 0,
        "data_steps": run.summary["data_steps"],
        "updates": 2,
    }
    probed = paceline.probe(source, data, preset="smoke", out=tmp_path / "probe")
    assert probed["is_unseen_by_encoder"] and probed["held_out_steps"] == sum(used["scored"])


def test_a_larger_share_is_cut_to_what_all_the_runs_behind_never_saw(data, used, tmp_path):
    first = paceline.imitate(data, out=tmp_path / "first", **CLONE)
    wider = CLONE | {"data.held_out_share": 0.4}
    second = paceline.imitate(data, init_from=first, out=tmp_path / "second", **wider)
    third = paceline.imitate(data, init_from=second, out=tmp_path / "third", **wider)
    shutil.rmtree(first.path), shutil.rmtree(second.path)
    resumed = paceline.resume(third, updates=4).summary
    assert paceline.evaluate(third)["held_out_loss"] == resumed["held_out_loss"]
    assert resumed["held_out_sha256"] == first.summary["held_out_sha256"]
    assert len(used["scored"]) == 2 and not used["scored"] & used["learned"]
    tables = paceline.report(third, out=tmp_path / "report").tables
    assert tables["inherited"].rows[0][2:] == [0, 2 * first.summary["data_steps"], 4]


def test_weights_that_saw_everything_get_no_held_out_score(data, tmp_path, caplog):
    first = paceline.imitate(data, out=tmp_path / "all", **CLONE | {"data.held_out_share": 0})
    second = paceline.imitate(data, init_from=first, out=tmp_path / "second", **CLONE)
    assert "held_out_loss" not in second.summary and "it has no held-out loss" in caplog.text
    with pytest.raises(paceline.InputError, match="held out no episode"):
        paceline.evaluate(second)
    assert not paceline.probe(first, data, preset="smoke")["is_unseen_by_encoder"]


def test_videos_leave_out_the_held_out_episodes(data, used, tmp_path):
    again = recording(tmp_path / "again", range(15))  # Its actions have another scale.
    options = {"agent": "flare", "data.videos": [data, again]}
    paceline.imitate(data, out=tmp_path / "run", **CLONE | options)
    assert len(used["scored"]) == 2 and not used["scored"] & used["learned"]


def as_if_from_an_earlier_release(run):
    config = yaml.safe_load((run / "config.yaml").read_text())
    del config["data"]["held_out_by"]
    (run / "config.yaml").write_text(yaml.safe_dump(config | {"format": 1}))
    with opened_tensors(run / "policy.safetensors", 5) as (header, arrays):
        kept = {key: header[key] for key in header.keys() - {"format", "experience", "sha256"}}
    write_tensors(run / "policy.safetensors", 2, kept, arrays)


def test_an_earlier_run_keeps_its_split_and_passes_on_what_it_saw(data, used, tmp_path):
    old = paceline.imitate(data, out=tmp_path / "old", **CLONE | {"data.held_out_by": "position"})
    as_if_from_an_earlier_release(old.path)
    assert paceline.evaluate(old)["held_out_loss"] == old.summary["held_out_loss"]
    paceline.imitate(data, init_from=old, out=tmp_path / "new", **CLONE)
    assert used["scored"] == {6 + 5, 6 + 15} and not used["scored"] & used["learned"]


def test_the_loss_that_chose_the_best_policy_is_marked(data, tmp_path):
    run = paceline.imitate(data, out=tmp_path, **CLONE)
    marks = [
        paceline.evaluate(run, best=best)["episodes_chose_the_policy"] for best in (False, True)
    ]
    assert marks == [False, True]
