"""Finds the file of weights that a path or an `hf://` address stands for."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from paceline_base.arguments import PathLike
from paceline_base.errors import InputError
from paceline_services.records.directory import SUMMARY_FORMAT, RunDirectory, Status
from paceline_services.records.hub import download_file, is_hub_address


class WeightsSource(RunDirectory):
    """A file of weights, and the folder that takes what is made of it, such as a video.

    Attributes:
        file: The weights. In a run that has not saved them yet, the file does not exist.
        name: The absolute path, or the address with its commit, that gives these weights again.
        is_run: Whether the user named a run's folder. Otherwise the file stands alone.
    """

    def __init__(self, folder: Path, file: Path, name: str, is_run: bool = False) -> None:
        super().__init__(folder)
        self.file, self.name, self.is_run = file, name, is_run

    @classmethod
    def of_file(cls, file: Path) -> Self:
        return cls(file.parent, file, str(file))

    @classmethod
    def find(cls, source: PathLike, usual_names: Sequence[str]) -> Self:
        """Takes the file that `source` is, or the first of `usual_names` that its folder has."""
        if is_hub_address(source):
            download = download_file(source, usual_names)
            return cls(Path.cwd(), download.path, download.address)  # The cache is not ours.
        folder = RunDirectory(source)
        if folder.path.is_file():
            return cls.of_file(folder.path)
        files = [folder.path / name for name in usual_names]
        file, is_run = next(filter(Path.is_file, files), None), folder.config.is_file()
        if not (file or is_run):
            raise InputError(
                f"{folder.path} is not a run, nor a file of weights: there is no config.yaml or "
                f"{' or '.join(usual_names)} there. Give the directory that a run's --out named, "
                "a .safetensors file or an hf:// address."
            )
        return cls(folder.path, file or files[0], str(folder.path), is_run)

    @property
    def is_beside_its_run(self) -> bool:
        """Whether the folder's config.yaml and records are those of the run that wrote the file."""
        own_files = (self.policy, self.best_policy, self.encoder)
        return self.is_run or (self.file in own_files and self.config.is_file())

    def last_record(self) -> Status:
        return super().last_record() if self.is_run else {"format": SUMMARY_FORMAT}
