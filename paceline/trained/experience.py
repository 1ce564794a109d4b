"""Finds what stored weights have learned from, also where their file is too old to say."""

from contextlib import suppress
from dataclasses import replace

from paceline.settings.reading import read_config
from paceline.settings.resolve import Layer, UserSettings
from paceline_actors.tasks import parse_tasks
from paceline_base.errors import InputError
from paceline_replay.config import DataConfig
from paceline_replay.datasets.mixture import Mixture
from paceline_replay.datasets.store import Dataset
from paceline_services.planning.experience import Experience
from paceline_services.records.directory import RunDirectory
from paceline_services.records.encoder_file import SavedEncoder, read_encoder
from paceline_services.records.weights_source import WeightsSource

UNKNOWN = Experience(episodes=None)


def experience_of(saved: SavedEncoder) -> Experience:
    """Returns the experience of the weights in an encoder's or a policy's file."""
    return saved.experience or experience_of_run(WeightsSource.of_file(saved.path))


def experience_of_run(directory: RunDirectory) -> Experience:
    """Works out a run's experience from its settings, its datasets and the runs behind it."""
    if isinstance(directory, WeightsSource) and not directory.is_beside_its_run:
        return UNKNOWN
    directory = RunDirectory(directory.path)  # Its records count, though only a file was named.
    with suppress(InputError):  # Those may have moved since.
        settings, status = read_config(directory.config), directory.read_status()
        own = Experience(*(status.get(key, 0) for key in ("frames", "data_steps", "updates")))
        request = UserSettings(Layer(str(directory.config), settings))
        if (config := request.section("data", DataConfig)).paths:
            tasks = config.tasks or ([settings["task"]] if "task" in settings else [])
            learned = Mixture.of_settings(config, parse_tasks(tasks)).learned_identities
            # Such a run learned from all of its videos, whichever episodes it held out.
            videos = (d.identity(entry) for d in map(Dataset, config.videos) for entry in d.entries)
            own = replace(own, episodes=learned.union(videos))
        source = settings.get("encoder") or settings.get("init_from")
        return own + experience_of(read_encoder(source)) if source else own
    return UNKNOWN
