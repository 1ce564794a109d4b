"""Merges preset, config file and the user's own arguments, and explains what does not validate."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import ValidationError

from actors.config import ActorConfig, EnvConfig, EvalConfig, SimulatedConfig
from actors.tasks import Task, parse_task
from learner.config import AGENT_CONFIGS, LearnerConfig
from learner.objectives.registry import BUILT_IN, canonical_name, config_class
from paceline.settings.presets import canonical_preset, preset_settings
from paceline.settings.reading import Flat
from paceline_base.errors import InputError
from paceline_base.names import did_you_mean, fold_name
from paceline_base.section import Section
from replay.config import DataConfig, ReplayConfig
from services.planning.config import (
    CONFIG_FORMAT,
    WORKFLOWS,
    CheckpointConfig,
    MetricsConfig,
    RecoveryConfig,
    RunConfig,
    WeightsConfig,
)
from services.planning.plan import check_agent_fits, check_settings, fitting_agents
from services.system import machine

SectionT = TypeVar("SectionT", bound=Section)
FIXED_SECTIONS: dict[str, type[Section]] = {
    "data": DataConfig,
    "env": EnvConfig,
    "actor": ActorConfig,
    "replay": ReplayConfig,
    "learner": LearnerConfig,
    "eval": EvalConfig,
    "weights": WeightsConfig,
    "checkpoint": CheckpointConfig,
    "recovery": RecoveryConfig,
    "metrics": MetricsConfig,
}
_SECTION_NAMES = (*FIXED_SECTIONS, "agent", "aux")
FLAG_KEYS = {"actors": "actor.count", "shards": "replay.shards"}
# What other libraries call some of the settings and agents.
_OTHER_KEY_NAMES = {
    "learning_rate": "lr",
    "discount": "gamma",
    "target_rate": "tau",
    "n_step": "multi_step",
    "value_min": "v_min",
    "value_max": "v_max",
    "capacity": "buffer_size replay_buffer_size",
    "warmup_steps": "learning_starts",
    "action_repeat": "frame_skip",
    "frames": "total_timesteps num_train_frames",
}
_OTHER_AGENT_NAMES = {"drqv2": "drq", "rainbow": "dqn c51 der apex", "dt": "decision-transformer"}


@dataclass(frozen=True)
class Layer:
    source: str | None  # A file's name, or None for the user's own arguments.
    settings: Flat


def _key_hint(key: str, known: list[str]) -> str:
    """By the last part of each name, since a shared section would make any two look close."""
    section, _, field = key.rpartition(".")

    def likelihood(other: str) -> tuple[bool, bool]:
        own = other.rpartition(".")[0]
        return own == section, own != "aux"  # An objective's keys only override the agent's.

    spellings: dict[str, str] = {}
    for other in sorted(known, key=likelihood):  # Of two with one name, the likelier section wins.
        own = other.rpartition(".")[2]
        spellings |= dict.fromkeys([own, *_OTHER_KEY_NAMES.get(own, "").split()], other)
    return did_you_mean(field, spellings) or " docs/settings.md lists the keys."


class UserSettings:
    """What the user asked for, before any preset fills in the rest."""

    def __init__(self, *layers: Layer) -> None:
        self.settings: Flat = {}
        self.implied: Flat = {}  # By data or an encoder. It wins over the preset alone.
        self._sources: dict[str, str | None] = {}
        for layer in layers:
            self._overlay(layer)
        version = self.settings.get("format", CONFIG_FORMAT)
        if version != CONFIG_FORMAT:
            raise self._error(
                "format", f"format {version!r} is not {CONFIG_FORMAT}. Upgrade Paceline."
            )

    def _overlay(self, layer: Layer) -> None:
        new = {FLAG_KEYS.get(key, key): value for key, value in layer.settings.items()}
        for section in ("agent", "aux"):  # The settings of one kind mean nothing to another.
            names = {fold_name(str(s.get(f"{section}.name", ""))) for s in (self.settings, new)}
            if len(names - {""}) > 1:
                self.settings = {
                    k: v for k, v in self.settings.items() if not k.startswith(f"{section}.")
                }
        for key, value in new.items():
            if not (value is None and key in (*_SECTION_NAMES, "env.kwargs")):  # An empty section.
                self.settings[key], self._sources[key] = value, layer.source

    def source_of(self, key: str) -> str | None:
        return self._sources.get(key)

    def _error(self, key: str, message: str) -> InputError:
        return InputError(f"{source}: {message}" if (source := self.source_of(key)) else message)

    def _named(self, key: str, parse: Callable[[str], Any], default: str) -> Any:
        try:
            return parse(default if self.settings.get(key) is None else str(self.settings[key]))
        except InputError as error:
            raise self._error(key, str(error)) from None

    @property
    def task(self) -> Task:
        if "task" in self.implied:
            return parse_task(self.implied["task"])
        if not self.settings.get("task"):
            raise InputError(
                "Name a task, such as dmc:cartpole_balance. `paceline tasks` lists them."
            )
        return self._named("task", parse_task, "")

    @property
    def preset(self) -> str:
        named = self.settings.get("preset") is not None
        return self._named(
            "preset", canonical_preset, "paper" if named or machine.gpu_name() else "cpu"
        )

    @property
    def workflow(self) -> str:
        name = fold_name(str(self.settings.get("workflow") or "train"))
        if name not in WORKFLOWS:
            raise self._error("workflow", f"workflow must be one of {', '.join(WORKFLOWS)}.")
        return name

    def _over_preset(self, **facts: str) -> Flat:
        preset = preset_settings(self.preset, workflow=self.workflow, task=str(self.task), **facts)
        used = {key: value for key, value in preset.items() if WORKFLOWS[self.workflow].uses(key)}
        return used | self.implied | self.settings

    def env_config(self) -> EnvConfig:
        """It depends on no agent, because a `gym:` task's agent follows from its environment."""
        task, env = self.task, self._section("env", EnvConfig, self._over_preset())
        if env.protocol and not task.is_atari:
            raise self._error("env.protocol", f"env.protocol is for Atari, not {task}. Remove it.")
        if task.suite == "simulated":
            self.validate("env.kwargs.", SimulatedConfig, env.kwargs)
        elif env.kwargs and task.suite != "gym":
            raise InputError(f"env.kwargs is for gym: tasks, not {task}. Remove it.")
        return env

    def resolve(self, discrete: bool) -> RunConfig:
        check_settings(config := self.assemble(discrete))
        return config

    def assemble(self, discrete: bool) -> RunConfig:
        """Each section is valid, but whether they can train together is not checked."""
        task, workflow = str(self.task), self.workflow
        if unused := [key for key in self.settings if not WORKFLOWS[workflow].uses(key)]:
            raise self._error(
                unused[0], f"{unused[0]} means nothing to `paceline {workflow}`. Remove it."
            )
        fitting = fitting_agents(workflow, discrete)
        agent = self._named("agent.name", lambda name: _canonical_agent(name, fitting), fitting[0])
        check_agent_fits(workflow, agent, task, discrete)
        aux = self._named("aux.name", canonical_name, "none")
        mode = fold_name(str(self.settings.get("agent.encoder_mode", "finetune")))
        encoder = mode if self.settings.get("encoder") else "none"
        # Of the two lengths, the preset sets the one that counts.
        settings = {"frames": 1, "updates": 1} | self._over_preset(
            agent=agent, aux=aux, encoder=encoder
        )
        settings |= {"task": task, "preset": self.preset, "agent.name": agent, "aux.name": aux}
        settings["workflow"] = workflow
        if fold_name(str(settings.get("learner.device", "auto"))) == "auto":
            settings["learner.device"] = "cuda" if machine.gpu_name() else "cpu"
        classes = FIXED_SECTIONS | {"agent": AGENT_CONFIGS[agent], "aux": config_class(aux)}
        self._check_keys(settings, classes)
        sections = {name: self._section(name, kind, settings) for name, kind in classes.items()}
        top = {key: value for key, value in settings.items() if "." not in key}
        return self.validate("", RunConfig, top | sections)

    def require_only(self, command: str, *allowed: str) -> None:
        """For a command that is not a run, and takes just some keys and sections."""
        for key in self.settings:
            if key.partition(".")[0] not in allowed or (key in _SECTION_NAMES):
                raise self._error(key, f"{key} means nothing to `paceline {command}`. Remove it.")

    def _check_keys(self, settings: Flat, classes: dict[str, type[Section]]) -> None:
        known = [name for name in RunConfig.model_fields if name not in classes]
        known += [f"{name}.{key}" for name, kind in classes.items() for key in kind.model_fields]
        for key in settings:
            if key in classes:
                raise self._error(key, f"{key} is a section. Set its keys, as in {key}.KEY=VALUE.")
            if key not in known and not key.startswith("env.kwargs."):
                section = key.partition(".")[0]
                scope = f" for {settings[f'{section}.name']}" if section in ("agent", "aux") else ""
                raise self._error(key, f"Unknown key {key}{scope}.{_key_hint(key, known)}")

    def section(self, name: str, kind: type[SectionT]) -> SectionT:
        """With no preset behind it."""
        return self._section(name, kind, self.settings)

    def preset_section(self, name: str, kind: type[SectionT]) -> SectionT:
        preset = preset_settings(self.preset, workflow=name)
        return self._section(name, kind, preset | self.settings)

    def _section(self, name: str, kind: type[SectionT], settings: Flat) -> SectionT:
        values: dict[str, Any] = {}
        for key, value in settings.items():
            section, _, field = key.partition(".")
            if section == name and name == "env" and field.startswith("kwargs."):
                values["kwargs"] = {
                    **values.get("kwargs", {}),
                    field.removeprefix("kwargs."): value,
                }
            elif section == name and field:
                values[field] = value
        return self.validate(f"{name}.", kind, values)

    def validate(self, prefix: str, kind: type[SectionT], values: dict[str, Any]) -> SectionT:
        try:
            return kind(**values)
        except ValidationError as error:
            first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        if not first["loc"]:
            raise InputError(f"In the section {prefix.rstrip('.')}: {problem}.")
        key = f"{prefix}{first['loc'][0]}"
        if first["type"] == "extra_forbidden":
            hint = _key_hint(key, [prefix + name for name in kind.model_fields])
            raise self._error(key, f"Unknown key {key}.{hint}")
        shown = "" if key.endswith("url") else f"={first['input']!r:.60}"  # It may hold a secret.
        raise self._error(key, f"{key}{shown} is not valid: {problem[0].lower()}{problem[1:]}.")


def _canonical_agent(name: str, fitting: list[str]) -> str:
    """Hints name only the agents that fit the command and the task."""
    if (folded := fold_name(name)) in AGENT_CONFIGS:
        return folded
    if folded in map(fold_name, BUILT_IN):
        flag = "--objective" if fitting == ["none"] else "--aux"
        raise InputError(f"{name} is an objective, not an agent. Use {flag} {name}.")
    spellings = {
        spelling: agent
        for agent in fitting
        for spelling in (agent, *_OTHER_AGENT_NAMES.get(agent, "").split())
    }
    raise InputError(
        f"Unknown agent {name!r}.{did_you_mean(name, spellings)} "
        f"This command and task take {' or '.join(fitting)}."
    )
