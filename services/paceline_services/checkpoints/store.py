"""A run's checkpoints. One is complete once it has its manifest, which is written last."""

import json
import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import safetensors.numpy

from paceline_base.errors import InputError
from paceline_base.packing import pack, unpack
from paceline_learner.encoders.migration import with_added_buffers
from paceline_services.checkpoints import replay_archive
from paceline_services.checkpoints.migration import count_in_blocks, name_columns
from paceline_services.checkpoints.replay_archive import (
    SEGMENT_FOLDER,
    SavedShard,
    ShardLike,
    segment_name,
)
from paceline_services.checkpoints.storage import DamagedError, Storage

log = logging.getLogger(__name__)

CHECKPOINT_FORMAT = 6
MANIFEST = "manifest.json"
_LEARNER, _RUN, _SHARDS = "learner.safetensors", "run.msgpack", "shards.msgpack"
_FOLDER = re.compile(r"checkpoint-(\d{6,})")
_SEGMENT = re.compile(r"\.?[0-9a-f]{64}\.msgpack(\.partial)?")


@dataclass
class Checkpoint:
    folder: str
    checksums: dict[str, str]
    run: dict[str, Any]
    shards: list[SavedShard]
    format: int = CHECKPOINT_FORMAT

    @property
    def segments(self) -> set[str]:
        return {segment["sha256"] for shard in self.shards for segment in shard["segments"]}


class Checkpoints:
    """Saves, verifies and loads the checkpoints at one location. It is not thread-safe."""

    def __init__(self, location: str | Path) -> None:
        self.storage = Storage(location)
        self.current: Checkpoint | None = None

    def folders(self) -> list[str]:
        """Oldest first, complete or not."""
        found = [name for name in self.storage.names() if _FOLDER.fullmatch(name)]
        return sorted(found, key=lambda name: (len(name), name))

    def load(self) -> Checkpoint | None:
        """Verify the newest complete checkpoint, or else the one before, and make it current."""
        damage = []
        for folder in reversed(self.folders()):
            if MANIFEST not in self.storage.names(folder):
                log.warning("Skipping %s, which was never completed.", folder)
                continue
            try:
                self.current = self._verify(folder)
                return self.current
            except DamagedError as error:
                damage.append(f"{folder} is damaged: {error}")
                log.warning("In %s, %s. Trying the one before.", self.storage.location, damage[-1])
        if damage:
            raise InputError(
                f"No checkpoint in {self.storage.location} can be used ({'; '.join(damage)}). "
                "Restore those files from a copy, or start a new run."
            )
        self.current = None
        return None

    def _verify(self, folder: str) -> Checkpoint:
        try:
            manifest = json.loads(self.storage.read(f"{folder}/{MANIFEST}", None))
            version = int(manifest["format"])
            if version <= CHECKPOINT_FORMAT:
                checksums = {
                    name: str(manifest["sha256"][name]) for name in (_LEARNER, _RUN, _SHARDS)
                }
        except (ValueError, KeyError, TypeError, RecursionError):
            raise DamagedError(f"{folder}/{MANIFEST} cannot be read") from None
        if version > CHECKPOINT_FORMAT:
            raise InputError(
                f"{self.storage.location}/{folder} has format {version}, and this Paceline reads "
                f"up to {CHECKPOINT_FORMAT}. Upgrade Paceline."
            )
        files = {
            name: self.storage.read(f"{folder}/{name}", sha) for name, sha in checksums.items()
        }
        checkpoint = Checkpoint(
            folder, checksums, unpack(files[_RUN]), unpack(files[_SHARDS]), version
        )
        if version < 5:
            name_columns(checkpoint.run, checkpoint.shards)
        if version < 6:
            count_in_blocks(checkpoint.run, checkpoint.shards)
        for checksum in checkpoint.segments:
            if not _SEGMENT.fullmatch(f"{checksum}.msgpack"):
                raise DamagedError(f"{folder}/{_SHARDS} names a file that is not a segment")
            self.storage.read(segment_name(checksum), checksum)
        return checkpoint

    def read_learner(self) -> bytes | None:
        if self.current is None:
            return None
        name = f"{self.current.folder}/{_LEARNER}"
        saved = self.storage.read(name, self.current.checksums[_LEARNER])
        if self.current.format < 4:
            return safetensors.numpy.save(with_added_buffers(safetensors.numpy.load(saved)))
        return saved

    def restore_shard(self, shard: ShardLike, index: int, shards: int) -> None:
        if self.current is not None:
            replay_archive.restore(shard, index, shards, self.current.shards, self.storage)

    def save(
        self,
        shards: Sequence[ShardLike],
        save_learner: Callable[[], dict[str, Any]],
        run: dict[str, Any],
    ) -> Checkpoint:
        """Writes a checkpoint. Read `run` first, so that it is no newer than the replay."""
        previous = self.current
        continues = previous is not None and len(previous.shards) == len(shards)
        earlier = previous.shards if previous and continues else [None] * len(shards)
        saved = [replay_archive.begin_save(*pair) for pair in zip(shards, earlier, strict=True)]
        learner = save_learner()
        learner_bytes = safetensors.numpy.save(learner.pop("arrays"))
        run = {**run, **learner, "steps_stored": sum(s["state"]["steps_stored"] for s in saved)}
        folder = self._next_folder()
        try:
            for shard, of_shard in zip(shards, saved, strict=True):
                replay_archive.finish_save(shard, of_shard, self.storage)
            files = {_LEARNER: learner_bytes, _RUN: pack(run), _SHARDS: pack(saved)}
            checksums = {n: self.storage.write(f"{folder}/{n}", data) for n, data in files.items()}
            manifest = {"format": CHECKPOINT_FORMAT, "sha256": checksums}
            self.storage.write(f"{folder}/{MANIFEST}", json.dumps(manifest, indent=1).encode())
        except OSError:
            with suppress(OSError):  # Give the space back.
                self.storage.remove_folder(folder, first=MANIFEST)
            raise
        self.current = Checkpoint(folder, checksums, run, saved)
        try:
            self._keep_only([self.current, *([previous] if previous else [])])
        except OSError as error:
            log.warning("Old checkpoints are left for the next save to remove: %s", error)
        return self.current

    def copy_from(self, source: "Checkpoints") -> None:
        """Make a copy of its current checkpoint the newest here."""
        assert source.current is not None
        original, folder = source.current, self._next_folder()
        for checksum in original.segments:
            name = segment_name(checksum)
            self.storage.write(name, source.storage.read(name, checksum))
        for name, expected in [*original.checksums.items(), (MANIFEST, None)]:
            data = source.storage.read(f"{original.folder}/{name}", expected)
            self.storage.write(f"{folder}/{name}", data)
        self.current = replace(original, folder=folder)

    def _next_folder(self) -> str:
        last = max((int(name.rpartition("-")[2]) for name in self.folders()), default=0)
        return f"checkpoint-{last + 1:06d}"

    def _keep_only(self, kept: list[Checkpoint]) -> None:
        for folder in set(self.folders()) - {checkpoint.folder for checkpoint in kept}:
            self.storage.remove_folder(folder, first=MANIFEST)
        needed = {segment_name(checksum) for checkpoint in kept for checksum in checkpoint.segments}
        for name in self.storage.names(SEGMENT_FOLDER):
            if _SEGMENT.fullmatch(name) and f"{SEGMENT_FOLDER}/{name}" not in needed:
                self.storage.remove(f"{SEGMENT_FOLDER}/{name}")
