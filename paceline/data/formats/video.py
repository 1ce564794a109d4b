"""Video files, and a folder of them as episodes without actions."""

import subprocess
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import count
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from paceline.data.formats.files import files_in, present
from paceline.data.formats.recording_reader import Recording
from paceline.data.formats.recordings import RecordedEpisode
from paceline_base.errors import InputError

VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".avi", ".webm")
# A playlist that is named as a video must not make FFmpeg fetch anything, and damage must stop it.
_READING = ["-protocol_whitelist", "file", "-xerror", "-err_detect", "explode"]


class VideoReader:
    """Decodes from the start and counts frames, since seeking by time can miss by one."""

    def __init__(self, path: Path) -> None:
        self.path, self.position = present(path), -1  # The number of the last frame decoded.
        self._last = b""
        self._frames = imageio_ffmpeg.read_frames(
            path,
            input_params=_READING,
            output_params=["-fps_mode", "passthrough"],
        )
        try:
            description = next(self._frames)
        except OSError:
            raise ValueError(f"{path} is no video that FFmpeg can read") from None
        self.frames_per_second, self._size = description["fps"], description["size"]

    def read(self, numbers: Iterable[int]) -> Iterator[np.ndarray]:
        """Yields the frames of these numbers, until the video ends. They must never go back."""
        for number in numbers:
            while self.position < number:
                if (data := next(self._frames, None)) is None:
                    return
                self._last, self.position = data, self.position + 1
            yield np.frombuffer(self._last, np.uint8).reshape(*self._size[::-1], 3)

    def close(self) -> None:
        self._frames.close()


def _require_undamaged(path: Path) -> None:
    """Refuses a damaged video. A lone one states no length, so a short one would pass unseen."""
    decoding = ["-i", str(path), "-an", "-vf", "setpts=N/TB", "-f", "null", "-"]
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-v", "error", *_READING, *decoding]
    if complaint := subprocess.run(
        command, capture_output=True, text=True, errors="replace"
    ).stderr:
        raise InputError(
            f"{path} is damaged or cut short. FFmpeg says: {complaint.splitlines()[0]}. Replace "
            "it, or move it away."
        )


def _whole(path: Path) -> Iterator[np.ndarray]:
    with closing(VideoReader(path)) as reader:
        yield from reader.read(count())


class Videos(Recording):
    name = "video"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._files = files_in(path)
        with closing(VideoReader(self._files[0])) as reader:
            self.steps_per_second = reader.frames_per_second or None
        for file in self._files:
            _require_undamaged(present(file))

    def episodes(self) -> Iterator[RecordedEpisode]:
        return (RecordedEpisode(str(file), {"video": _whole(file)}) for file in self._files)
