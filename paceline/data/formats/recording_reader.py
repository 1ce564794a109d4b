"""The readers of formats with named observations, which are fitted to a task as they are read."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from paceline.data.formats.converting import Contents, Converter, without_holes
from paceline.data.formats.files import blaming
from paceline.data.formats.reader import Imported, ImportRequest, Reader
from paceline.data.formats.recordings import RecordedEpisode, whole_rate
from paceline.data.writing import env_of
from paceline.settings.reading import Flat, flatten
from paceline.settings.trust import require_trusted_task
from paceline_actors.config import EnvConfig
from paceline_actors.tasks import Task, parse_task
from paceline_base.arguments import PathLike
from paceline_base.errors import InputError
from paceline_base.names import slug
from paceline_replay.action_range import ActionRange
from paceline_replay.datasets.episode import StoredEpisode
from paceline_replay.datasets.store import Dataset, TaskInfo
from paceline_replay.fields import INSTRUCTION, Field, Fields, Image, Text, Vector
from paceline_replay.spec import EnvSpec
from paceline_services.planning.task_facts import probe_in_child

_LEAST_SPAN = 1e-6  # Between the bounds of a float image, even if it is all zeros.


class Recording(Reader):
    """A reader of cameras, vectors and texts. With no task, the data defines a `robot:` task."""

    steps_per_second: float | None = None
    action_range: ActionRange | None = None  # If the files state one.
    action_columns: tuple[str, ...] = ()  # In order, if several are joined into one action.
    _success_rule: str | None = None

    @abstractmethod
    def episodes(self) -> Iterator[RecordedEpisode]: ...

    def select_task(self, task: Task, env: EnvConfig) -> None:
        """Keeps only the files of this task, in a format that holds several."""

    def succeeded(self, name: str, flags: Any) -> bool:
        """Judges an episode by its success flags, by the rule for a live environment's."""
        rule = self._success_rule or ("last" if name == "is_success" else "any")
        return bool(np.nan_to_num(np.ravel(flags))[-1 if rule == "last" else 0 :].any())

    def read(self, request: ImportRequest) -> Imported:
        task, info = str(request.task) if request.task else None, None
        preset, given = request.preset, request.env_settings
        if request.like:
            task, info = _model_task(request.like, task, given)
        parsed = parse_task(task or f"robot:{slug(request.source_name).strip('-')[:100] or 'data'}")
        name = str(parsed)
        env = EnvConfig(**info.env) if info else env_of("data import", name, preset, {}, given)
        self._success_rule = env.success
        self.select_task(parsed, env)
        contents = self._contents(env)
        if info is None:
            usual = env_of("data import", name, preset, {}, {})
            known = flatten({"env": contents.env_settings(usual.size, parsed)}, self.name)
            env = env_of("data import", name, preset, known, given)
        elif contents.has_actions:
            _require_same_rate(self, name, info)
        if parsed.has_simulator:
            facts = probe_in_child(name, env)
            info, actions = info or TaskInfo(spec=facts.spec, env=env.model_dump()), facts.actions
        else:
            info = info or _describe_robot(self, contents, env)
            actions = info.action_range
        converter = Converter(contents, name, info, actions)
        held = {"has_actions": contents.has_actions, "has_rewards": contents.has_rewards}
        return Imported(
            name,
            info.model_copy(update=held | {"columns": {}}),
            self._converted(converter),
            converter.left_out,
            {"action_columns": self.action_columns},
        )

    def _contents(self, env: EnvConfig) -> Contents:
        """Opens only the cameras that `env` asks for, so the files of others need not be there."""
        with blaming(self.path), closing(self.episodes()) as episodes:  # type: ignore[type-var]
            if (first := next(episodes, None)) is None:
                raise ValueError("it has no episode")
            return Contents.of_episode(first, env)

    def _converted(self, converter: Converter) -> Iterator[StoredEpisode]:
        with blaming(self.path):
            for episode in self.episodes():
                with blaming(episode.source):
                    stored = converter.convert(episode)
                yield stored


def _describe_robot(recording: Recording, contents: Contents, env: EnvConfig) -> TaskInfo:
    """Returns the task that the recordings show, with actions scaled to their own range."""
    fields: dict[str, Field] = {}
    contents.require_cameras(env.cameras)
    floats = [name for name, frame in contents.images.items() if frame.dtype != np.uint8]
    actions, text_bytes, bounds = _survey(recording, floats)
    for name, frame in contents.images.items():
        height, width, channels = frame.shape
        # Enlarging would mix neighbours, which makes up codes in a grid of them.
        scale = min(env.size / min(height, width), 1)
        sides = [round(scale * side) for side in (height, width)]
        sides = [env.size] * 2 if env.keep_aspect is False else sides
        kind = ("float32", *bounds[name]) if name in floats else ()
        fields[name] = Image(1 if env.grayscale and channels == 3 else channels, *sides, *kind)
    if env.proprio or not fields:
        fields |= {name: Vector(size) for name, size in contents.vectors.items()}
    fields |= dict.fromkeys(contents.texts, Text(max(text_bytes, INSTRUCTION.max_bytes)))
    if not fields:
        raise InputError(f"{recording.path} has nothing to observe. Drop env.pixels=false.")
    discrete, size = (actions.discrete, actions.size) if actions else (False, 1)
    return TaskInfo(
        spec=EnvSpec(Fields(fields), env.frame_stack, "repeat", discrete, size),
        env=env.model_dump(),
        action_bounds=(actions.low.tolist(), actions.high.tolist()) if actions else None,
        steps_per_second=recording.steps_per_second,
    )


def _survey(
    recording: Recording, float_images: Sequence[str]
) -> tuple[ActionRange | None, int, dict[str, tuple[float, float]]]:
    """Returns the actions' range, the longest text's bytes, and the bounds of these images."""
    extremes, text_bytes, bounds = [], 0, dict.fromkeys(float_images, (0.0, _LEAST_SPAN))
    with blaming(recording.path):
        for episode in recording.episodes():
            for name in float_images:
                for frame in map(without_holes, episode.images[name]):
                    low, high = bounds[name]
                    bounds[name] = min(low, float(frame.min())), max(high, float(frame.max()))
            texts = {text for column in episode.texts.values() for text in column}
            text_bytes = max([text_bytes, *(len(text.encode()) for text in texts)])
            if episode.actions is not None and len(episode.actions):
                actions = episode.actions.reshape(len(episode.actions), -1).astype(np.float32)
                if not np.isfinite(actions).all():
                    raise ValueError(f"an action is not finite in {episode.source}")
                extremes += [actions.min(0), actions.max(0)]
        if recording.action_range is not None or not extremes:
            return recording.action_range, text_bytes, bounds
        return ActionRange(np.min(extremes, 0), np.max(extremes, 0), False), text_bytes, bounds


def _model_task(like: PathLike, task: str | None, given: Flat) -> tuple[str, TaskInfo]:
    dataset = Dataset(like)
    if given:
        raise InputError(f"--like gives every env setting. Drop {next(iter(given))}.")
    if len(names := [name for name in dataset.tasks if task in (None, name)]) != 1:
        raise InputError(f"{dataset.path} has {', '.join(dataset.tasks)}. Name one with --task.")
    require_trusted_task(dataset, names[0], is_named_by_user=task is not None)
    return names[0], dataset.tasks[names[0]]


def _require_same_rate(recording: Recording, task: str, info: TaskInfo) -> None:
    """Refuses data of another rate, since an action means something else when it lasts longer."""
    own, other = recording.steps_per_second, info.steps_per_second
    if own and other and whole_rate(own) != whole_rate(other):
        raise InputError(
            f"{recording.path} has {own:g} steps a second, and {task} has {other:g}, so they are "
            "not one task. Resample one of them, or drop --like."
        )
