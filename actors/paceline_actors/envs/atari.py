"""Atari games on the Arcade Learning Environment, under a named protocol."""

from dataclasses import dataclass

import cv2
import numpy as np
from ale_py import Action, ALEInterface, ALEState, LoggerMode, roms

from paceline_actors.config import EnvConfig
from paceline_actors.envs.simulator import Outcome, Simulator, square_image, to_frame
from paceline_actors.tasks import ATARI_ROMS
from paceline_replay.action_range import ActionRange
from paceline_replay.fields import Fields
from paceline_replay.spec import Padding

ALEInterface.setLoggerMode(LoggerMode.Error)


@dataclass(frozen=True)
class Protocol:
    sticky_probability: float
    noops: range
    life_loss_is_terminal: bool
    life_loss_restarts_stack: bool
    interpolation: int
    shows_game_over: bool = True  # Otherwise the last frame repeats the one before.
    has_all_actions: bool = False  # All 18, and not only those that the game responds to.
    padding: Padding = "zero"


PROTOCOLS = {
    "atari100k": Protocol(0.0, range(30), True, False, cv2.INTER_LINEAR),
    "simtpr": Protocol(0.0, range(1, 31), True, True, cv2.INTER_LINEAR),
    "sticky": Protocol(0.25, range(1), False, False, cv2.INTER_AREA, shows_game_over=False),
    "mrq": Protocol(0.25, range(1), False, False, cv2.INTER_AREA, padding="repeat"),
    "btr": Protocol(0.25, range(1, 31), False, False, cv2.INTER_AREA, padding="repeat"),
    "r2d2": Protocol(0.0, range(1, 31), False, False, cv2.INTER_LINEAR, has_all_actions=True),
}


class Atari(Simulator):
    frames_per_second = 60.0
    time_limit_frames = 108_000

    def __init__(self, name: str, config: EnvConfig) -> None:
        self._config = config
        self._protocol = PROTOCOLS[config.protocol or "atari100k"]
        self.restarts_stack_on_life_loss = self._protocol.life_loss_restarts_stack
        self.padding = "zero" if config.blank_first_stack else self._protocol.padding
        self.clips_rewards = config.clips_atari_rewards
        self._rom = str(roms.get_rom_path(ATARI_ROMS[name]))
        self.ale = ALEInterface()
        self.ale.setFloat("repeat_action_probability", self._protocol.sticky_probability)
        self._load(seed=0)
        is_full = self._protocol.has_all_actions
        self._actions = self.ale.getLegalActionSet() if is_full else self.ale.getMinimalActionSet()
        self.actions = ActionRange(np.array(0), np.array(len(self._actions) - 1), discrete=True)
        self._image = square_image(config)
        self.fields = Fields({"image": self._image})
        self._lives = 0
        self._screen_before: np.ndarray | None = None
        self._frame = np.empty(0, np.uint8)

    @property
    def action_names(self) -> list[str]:
        """What each action does with the joystick, such as `UP` and `FIRE`."""
        return [action.name for action in self._actions]

    def _load(self, seed: int) -> None:
        self.ale.setInt("random_seed", seed % 2**31)
        self.ale.loadROM(self._rom)

    def reset(self, seed: int, reseed: bool) -> None:
        if reseed:  # A seed needs the ROM reloaded, which is too slow for every episode.
            self._load(seed)
        self.ale.reset_game()
        for _ in range(np.random.default_rng(seed).choice(self._protocol.noops)):
            self.ale.act(Action.NOOP)
            if self.ale.game_over():
                self.ale.reset_game()
        self._lives = self.ale.lives()
        self._screen_before = None

    def advance(self, action: np.ndarray, frames_left: int) -> Outcome:
        pooled = frames_left == 0 and self._config.action_repeat > 1
        self._screen_before = self._screen() if pooled else None
        reward = self.ale.act(self._actions[int(action)])
        game_over, lives = self.ale.game_over(), self.ale.lives()
        life_lost = self._protocol.life_loss_is_terminal and 0 < lives < self._lives
        self._lives = lives
        return Outcome(float(reward), terminated=game_over, life_lost=life_lost)

    def _screen(self) -> np.ndarray:
        return self.ale.getScreenGrayscale() if self._config.grayscale else self.ale.getScreenRGB()

    def observe(self) -> dict[str, np.ndarray]:
        if not self._protocol.shows_game_over and self.ale.game_over() and self._frame.size:
            return {"image": self._frame.copy()}
        screen = self._screen()
        if self._screen_before is not None:  # Sprites flicker on alternate frames.
            screen = np.maximum(screen, self._screen_before)
        self._frame = to_frame(screen, self._image, self._protocol.interpolation)
        return {"image": self._frame}

    def picture(self) -> np.ndarray:
        return self.ale.getScreenRGB()

    def carried_state(self) -> bytes:
        return self.ale.cloneState(include_rng=True).serialize()

    def restore_carried_state(self, state: bytes) -> None:
        self.ale.restoreState(ALEState(state))

    def close(self) -> None:
        """ALE holds nothing outside its own memory."""
