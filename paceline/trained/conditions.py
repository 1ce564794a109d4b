"""Another task or other `env` settings for a trained policy, and whether the policy fits them."""

from dataclasses import dataclass

from paceline.settings.arguments import is_keyword_argument
from paceline.settings.reading import Flat, flatten
from paceline.settings.resolve import Layer, UserSettings
from paceline_actors.tasks import parse_task
from paceline_base.errors import InputError
from paceline_base.names import counted
from paceline_replay.spec import EnvSpec
from paceline_services.planning.config import RunConfig

# These leave the shapes of observations and actions as they are.
_SHAPELESS_KEYS = (
    "env.distractors",
    "env.render",
    "env.supersample",
    "env.action_repeat",
    "env.max_episode_frames",
)


def _settings_of(config: RunConfig) -> Flat:
    return flatten(
        {"task": config.task, "env": config.env.model_dump(mode="json")},
        "the settings",
        is_stored=True,
    )


@dataclass(frozen=True)
class Condition:
    trained: RunConfig
    config: RunConfig  # The same, with the other task and `env` settings.
    asked: Flat  # In canonical form. It has the task only if that is not the run's own.

    @classmethod
    def of(cls, trained: RunConfig, task: str | None, options: Flat) -> "Condition":
        """Lays `options` over the run's own `env` settings, which another task keeps too."""
        if other := next((key for key in options if not key.startswith("env.")), None):
            raise InputError(
                f"{other} cannot change in an evaluation. Only the task, the number of episodes "
                "and env settings can, as in env.distractors=colours."
            )
        own, given = _settings_of(trained), options | ({} if task is None else {"task": task})
        if not given:
            return cls(trained, trained, {})
        drops_kwargs = options.get("env.kwargs", {}) is None
        kept = {k: v for k, v in own.items() if not (drops_kwargs and is_keyword_argument(k))}
        layers = Layer("carried over from the run", kept | {"preset": "paper"}), Layer(None, given)
        request = UserSettings(*layers)
        if not (trained.uses_simulator and request.task.has_simulator):
            raise InputError(
                f"{request.task if trained.uses_simulator else trained.task} has no simulator, so "
                "a policy is scored on its own held-out episodes. Drop --task and the env settings."
            )
        config = trained.model_copy(update={"task": str(request.task), "env": request.env_config()})
        now = _settings_of(config)
        asked = {key: now.get(key) for key in sorted(options)}
        return cls(
            trained, config, ({"task": config.task} if now["task"] != own["task"] else {}) | asked
        )

    @property
    def changes(self) -> dict[str, Flat]:
        """Maps each setting that differs from the run's to its `trained` and `evaluated` value."""
        then, now = _settings_of(self.trained), _settings_of(self.config)
        return {
            key: {"trained": then.get(key), "evaluated": now.get(key)}
            for key in then | now
            if then.get(key) != now.get(key)
        }

    @property
    def reshaping_keys(self) -> list[str]:
        """The changed settings that may change the shapes of observations or actions."""
        return [key for key in self.changes if key not in _SHAPELESS_KEYS]

    def require_fit(self, learned: EnvSpec, offered: EnvSpec) -> None:
        """Raises unless a policy for `learned` can act in `offered`, this condition's spec."""
        own, other = self.trained.task, self.config.task
        if own != other and "task" in learned.fields and parse_task(own).members:
            raise InputError(
                f"The policy knows its tasks only by their place in {own}, so it cannot be told to "
                f"do {other}. Drop --task: the result has a score for each of its own tasks."
            )
        if learned == offered:
            self._require_same_joystick()
            return
        keys = self.reshaping_keys
        cause = describe({key: self.changes[key]["evaluated"] for key in keys})
        fixes = [f"keep {key}={self.changes[key]['trained']}" for key in keys if key != "task"]
        fixes += ["choose a task with the same observations and actions"] * ("task" in keys)
        if _actions_of(learned) != _actions_of(offered):
            misfit = f"has {_actions_of(learned)}, but {cause} has {_actions_of(offered)}"
        else:
            misfit = f"observes {_view_of(learned)}, but {cause} gives {_view_of(offered)}"
        raise InputError(f"The policy {misfit}. To evaluate it, {', or '.join(fixes)}.")

    def _require_same_joystick(self) -> None:
        """Raises if two Atari games mean different things by their equally many actions."""
        sides = [(parse_task(config.task), config.env) for config in (self.trained, self.config)]
        if all(task.suite == "atari" and not task.members for task, _ in sides):
            from paceline_actors.envs.atari import Atari

            own, other = (", ".join(Atari(task.name, env).action_names) for task, env in sides)
            if own != other:
                raise InputError(
                    f"The policy's actions are {own}, but those of {self.config.task} are {other}. "
                    "Choose a game with the same ones, or train under env.protocol=r2d2, which "
                    "gives every game all 18."
                )


def _actions_of(spec: EnvSpec) -> str:
    return counted(spec.action_size, f"{'discrete' if spec.discrete else 'continuous'} action")


def _view_of(spec: EnvSpec) -> str:
    return f"{spec.observation_text}, {spec.padding}-padded"


def describe(settings: Flat) -> str:
    """Returns settings in one line, such as `task=dmc:walker_run env.distractors=camera`."""
    return " ".join(f"{key}={value}" for key, value in settings.items())
