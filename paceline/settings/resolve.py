"""Merges preset, config file and the user's own arguments, and explains what does not validate."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from pydantic import ValidationError

from paceline.cells.naming import import_path
from paceline.settings.arguments import KWARGS_KEYS, is_keyword_argument, nested_arguments, overlaid
from paceline.settings.presets import (
    agents_of,
    canonical_preset,
    has_rules_by_device,
    preset_settings,
    switches,
)
from paceline.settings.reading import Flat
from paceline.settings.width import fitted_to_width, vector_defaults
from paceline_actors.config import ActorConfig, EnvConfig, EvalConfig, SimulatedConfig
from paceline_actors.tasks import Task, is_scored_by_success, parse_task
from paceline_base.errors import InputError
from paceline_base.names import did_you_mean, fold_name
from paceline_base.section import Section
from paceline_learner.agents.registry import AGENTS
from paceline_learner.config import LearnerConfig
from paceline_learner.objectives.config import CombinedConfig, section_of
from paceline_learner.objectives.registry import OBJECTIVES
from paceline_replay.config import DataConfig, ReplayConfig
from paceline_services.planning.checks import check_agent_fits, check_settings, fitting_agents
from paceline_services.planning.config import (
    CONFIG_FORMAT,
    REQUIRE_GPU_VARIABLE,
    WORKFLOWS,
    CheckpointConfig,
    LogConfig,
    MetricsConfig,
    RecoveryConfig,
    RunConfig,
    WeightsConfig,
)
from paceline_services.planning.schedule import with_schedules
from paceline_services.planning.task_facts import TaskFacts
from paceline_services.system import machine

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
    "log": LogConfig,
}
_SECTION_NAMES = (*FIXED_SECTIONS, "agent", "aux")
CLASS_KEYS = ("aux.name", "agent.name", "agent.encoder", "agent.tracker")  # As `module:Class`.
FLAG_KEYS = {"actors": "actor.count", "shards": "replay.shards", "learners": "learner.count"}
# What other libraries call some of the settings.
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


@dataclass(frozen=True)
class Layer:
    source: str | None  # A file's name, or None for the user's own arguments.
    settings: Flat


def _key_hint(key: str, known: list[str]) -> str:
    """Suggests a key by the last part of each name, since a shared section would make any two look
    close."""
    section, _, field = key.rpartition(".")

    def likelihood(other: str) -> tuple[bool, bool]:
        part = other.rpartition(".")[0]
        return part == section, part != "aux"  # An objective's keys only override the agent's.

    spellings: dict[str, str] = {}
    for other in sorted(known, key=likelihood):  # Of two with one name, the likelier section wins.
        part = other.rpartition(".")[2]
        spellings |= dict.fromkeys([part, *_OTHER_KEY_NAMES.get(part, "").split()], other)
    return did_you_mean(field, spellings) or " docs/settings.md lists the keys."


def _as_text(key: str, value: Any) -> Any:
    """Returns as text a class, a path or a list of objectives, which Python's callers may give."""
    if key == "aux.name" and isinstance(value, list | tuple):
        return ",".join(_as_text(key, part) for part in value)
    if key in CLASS_KEYS and isinstance(value, type):
        return import_path(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class UserSettings:
    """What the user asked for, before any preset fills in the rest."""

    def __init__(self, *layers: Layer) -> None:
        self.settings: Flat = {}
        self.implied: Flat = {}  # By data or an encoder. It wins over the preset alone.
        self._sources: dict[str, str | None] = {}
        self._facts: TaskFacts | None = None  # Known once the task has been tried.
        for layer in layers:
            self._overlay(layer)
        version = self.settings.get("format", CONFIG_FORMAT)
        if version != CONFIG_FORMAT:
            raise self._error(
                "format", f"format {version!r} is not {CONFIG_FORMAT}. Upgrade Paceline."
            )

    def _overlay(self, layer: Layer) -> None:
        new = {
            FLAG_KEYS.get(key, key): _as_text(key, value) for key, value in layer.settings.items()
        }
        for section in ("agent", "aux"):  # The settings of one kind mean nothing to another.
            names = {fold_name(str(s.get(f"{section}.name", ""))) for s in (self.settings, new)}
            if len(names - {""}) > 1:
                self.settings = {
                    k: v for k, v in self.settings.items() if not k.startswith(f"{section}.")
                }
        empty_sections = {key for key in (*_SECTION_NAMES, *KWARGS_KEYS) if new.get(key) is None}
        new = {key: value for key, value in new.items() if key not in empty_sections}
        self.settings = overlaid(self.settings, new)
        self._sources |= dict.fromkeys(new, layer.source)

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
        is_paper = (
            named or self.settings.get("learner.simulated_update_seconds") or machine.gpu_name()
        )
        return self._named("preset", canonical_preset, "paper" if is_paper else "cpu")

    @property
    def workflow(self) -> str:
        name = fold_name(str(self.settings.get("workflow") or "train"))
        if name not in WORKFLOWS:
            raise self._error("workflow", f"workflow must be one of {', '.join(WORKFLOWS)}.")
        return name

    @property
    def _learner_device(self) -> str:
        device = str((self.implied | self.settings).get("learner.device", "auto")).lower()
        if fold_name(device) == "auto":
            return "cuda" if machine.gpu_name() else "cpu"
        return device

    def probed(self, probe: Callable[[str, EnvConfig], TaskFacts]) -> TaskFacts:
        """Tries the task, and from then on lets the preset follow what it observes.

        That may change the environment's settings, and then the task is tried again with those.
        """
        facts = probe(str(self.task), first := self.env_config())
        self._facts = facts
        env = self.env_config()
        if facts.is_vector and self.task.suite == "gym":
            env.require_fit_for_vector(str(self.task))
        return facts if env == first else probe(str(self.task), env)

    def _of_preset(self, agent: str | None, **facts: str | list[str]) -> Flat:
        given, task = self.implied | self.settings, self.task
        if agent:
            kind = AGENTS.config_class(agent)
            facts["agent"] = [agent, *kind.families()]
            own = kind.keys_with_user_defaults() & kind.model_fields.keys()
            given = {f"agent.{key}": kind.model_fields[key].default for key in own} | given
        facts["given"] = list(switches(given))
        shows_none = self._facts is not None and not self._facts.spec.fields.images
        has_no_images = shows_none or "env.pixels=false" in facts["given"]
        facts["observes"] = "states" if has_no_images else "images"
        facts["task"] = [member.name_in_presets for member in task.members or [task]]
        facts["suite"] = task.suite
        facts["simulator"] = "batched" if self._facts and self._facts.is_vector else "single"
        if has_rules_by_device(self.preset):  # Finding a GPU may load torch.
            facts["device"] = self._learner_device.partition(":")[0]
        preset = preset_settings(self.preset, workflow=self.workflow, **facts)
        if self._facts and self._facts.is_vector:
            preset |= (
                vector_defaults(preset, self._facts.fixed_envs, self._facts.is_on_gpu)
                | self._facts.default_settings
            )
        return {key: value for key, value in preset.items() if WORKFLOWS[self.workflow].uses(key)}

    def _agent_name(self, fitting: list[str]) -> str:
        """Returns the agent that the user names, or else the preset's, or the first that fits."""
        default = next((name for name in agents_of(self.preset) if name in fitting), fitting[0])
        return self._named("agent.name", lambda name: _canonical_agent(name, fitting), default)

    def _method_defaults(self, agent: str, objectives: dict[str, str]) -> Flat:
        """Returns the preset's settings for an agent and its `objectives`, which are by section."""
        mode = fold_name(str(self.settings.get("agent.encoder_mode", "finetune")))
        agent_class = AGENTS.config_class(agent)
        encoder = mode if self.settings.get("encoder") else "none"
        defaults: Flat = {}
        declared = {f"agent.{key}" for key in agent_class.keys_with_user_defaults()}
        for section, name in objectives.items():
            aux_class = OBJECTIVES.config_class(name)
            preset = self._of_preset(agent, aux=[name, *aux_class.families()], encoder=encoder)
            if defaults:  # A later objective adds only what it asks for beyond no objective.
                plain = self._of_preset(agent, aux="none", encoder=encoder)
                preset = {k: v for k, v in preset.items() if k not in plain or plain[k] != v}
            defaults |= {re.sub(r"^aux\.", f"{section}.", k): v for k, v in preset.items()}
            declared |= {f"{section}.{key}" for key in aux_class.keys_with_user_defaults()}
        return {key: value for key, value in defaults.items() if key not in declared}

    def env_config(self) -> EnvConfig:
        """Returns the environment's settings. They depend on an agent only if it is named, because
        a `gym:` task's default agent follows from its environment."""
        task, agent = self.task, None
        if self.settings.get("agent.name") or agents_of(self.preset):
            kinds = [False, True] if task.is_gymnasium else [task.is_atari]
            fitting = [name for kind in kinds for name in fitting_agents(self.workflow, kind)]
            agent = self._agent_name(fitting)
        settings = self._of_preset(agent) | self.implied | self.settings
        env = self._section("env", EnvConfig, settings)
        self._check_distractors(env)
        if env.protocol and not task.is_atari:
            raise self._error("env.protocol", f"env.protocol is for Atari, not {task}. Remove it.")
        if task.suite == "simulated":
            self.validate("env.kwargs.", SimulatedConfig, env.kwargs)
        elif env.kwargs and not task.is_gymnasium:
            raise InputError(f"env.kwargs is for gym: tasks, not {task}. Remove it.")
        has_cameras = task.uses_mujoco and task.suite != "simulated"
        if not task.has_simulator:  # Its settings only say how its recordings were imported.
            return env
        offered = {
            "cameras": has_cameras or (task.suite == "maniskill" and env.pixels is not False),
            "supersample": task.uses_mujoco,
            "pixels": has_cameras or task.is_gymnasium or env.pixels,
            "proprio": has_cameras or (task.suite == "gym" and env.pixels),
            "keep_aspect": task.is_gymnasium,
            "vectorised": task.suite == "gym",
            "bddl_instruction": task.suite == "libero",
            "success": task.is_gymnasium or is_scored_by_success(str(task)),
            "round_small_images": task.suite == "gym",
            "blank_first_stack": task.is_atari,
        }
        for key in [key for key in offered if not offered[key]]:
            if getattr(env, key) != EnvConfig.model_fields[key].default:
                advice = (
                    "Remove it, or add env.pixels=true"
                    if key == "proprio" and task.suite == "gym"
                    else "Remove it"
                )
                raise self._error(f"env.{key}", f"env.{key} means nothing to {task}. {advice}.")
        return env

    def _check_distractors(self, env: EnvConfig) -> None:
        """Refuses distractors that would change nothing, and so suggest a policy that is robust."""
        if env.distractor_kinds and (self.task.suite != "dmc" or env.pixels is False):
            other = "env.pixels=false" if self.task.suite == "dmc" else self.task
            raise self._error(
                "env.distractors",
                f"env.distractors is for the images of dmc: tasks, and means nothing to {other}. "
                "Give env.distractors=none.",
            )

    def resolve(self, discrete: bool) -> RunConfig:
        check_settings(config := self.assemble(discrete))
        is_auto = fold_name(str(self.settings.get("learner.device", "auto"))) == "auto"
        if os.environ.get(REQUIRE_GPU_VARIABLE) == "1" and is_auto and not config.learner.on_cuda:
            raise InputError(
                f"This job was given a GPU ({REQUIRE_GPU_VARIABLE}=1), and torch finds none. Check "
                "that `nvidia-smi` works here and that LD_LIBRARY_PATH has the driver's libraries. "
                "To train on the CPU all the same, give learner.device=cpu."
            )
        if (
            not config.from_data
            and not config.data.paths
            and config.data != DataConfig.model_validate({})
        ):
            raise InputError("The data settings mean nothing to `paceline train` without --data.")
        return with_schedules(config)

    def assemble(self, discrete: bool) -> RunConfig:
        """Returns the run's settings with each section validated. Whether the sections can train
        together is not checked."""
        task, workflow = str(self.task), self.workflow
        if unused := [key for key in self.settings if not WORKFLOWS[workflow].uses(key)]:
            raise self._error(
                unused[0], f"{unused[0]} means nothing to `paceline {workflow}`. Remove it."
            )
        fitting = fitting_agents(workflow, discrete)
        agent = self._agent_name(fitting)
        check_agent_fits(workflow, agent, task, discrete)
        objectives = self._named("aux.name", _objectives_by_section, "none")
        aux = ",".join(objectives.values())
        # Of the two lengths, the preset sets the one that counts.
        settings: Flat = {"frames": 1, "updates": 1}
        agent_keys = AGENTS.config_class(agent).model_fields
        # A preset's rule for a task, or another agent's run, may set keys that this agent lacks.
        for key, value in (self._method_defaults(agent, objectives) | self.implied).items():
            if not key.startswith("agent.") or key.split(".")[1] in agent_keys:
                settings[key] = value
        settings |= self.settings | {
            f"{section}.name": name for section, name in objectives.items()
        }
        settings |= {"task": task, "preset": self.preset, "agent.name": agent, "aux.name": aux}
        settings["workflow"] = workflow
        settings["learner.device"] = self._learner_device
        if WORKFLOWS[workflow].uses("actor"):
            self._default_to_gpu_actors(settings)
            self._default_to_auto_actors(settings)
        classes = FIXED_SECTIONS | {"agent": AGENTS.config_class(agent)}
        classes |= {section: OBJECTIVES.config_class(name) for section, name in objectives.items()}
        self._check_keys(settings, classes)
        sections = {name: self._section(name, kind, settings) for name, kind in classes.items()}
        self._check_distractors(cast(EnvConfig, sections["env"]))
        if "aux" not in sections:
            parts = {section.removeprefix("aux."): sections.pop(section) for section in objectives}
            sections["aux"] = CombinedConfig.model_validate({"name": aux, "parts": parts})
        top = {key: value for key, value in settings.items() if "." not in key}
        config = self.validate("", RunConfig, top | sections)
        fixed_envs = self._facts.fixed_envs if self._facts else None
        return fitted_to_width(config, self.settings.keys(), fixed_envs)

    def _default_to_gpu_actors(self, settings: Flat) -> None:
        """Puts actors on a GPU if their simulator is there. A run has one actor on a GPU, unless
        the user gave a number: each takes a CUDA context, and they would only take turns."""
        device = fold_name(str(settings.get("actor.device", "auto")))
        if device == "auto" and self._facts and self._facts.is_on_gpu:
            device = settings["actor.device"] = "cuda"
        if device == "cuda" and not settings.get("serial") and "actor.count" not in self.settings:
            settings["actor.count"] = 1

    def _default_to_auto_actors(self, settings: Flat) -> None:
        """Makes a GPU run's actors `auto`, unless the user or the preset gave a number."""
        is_gpu_paced = str(settings["learner.device"]).lower().startswith("cuda") or settings.get(
            "learner.simulated_update_seconds"
        )
        if is_gpu_paced and not settings.get("serial"):
            settings.setdefault("actor.count", "auto")
        if fold_name(str(settings.get("actor.count"))) == "auto":
            settings.setdefault("actor.envs", "auto")

    def require_only(self, command: str, *allowed: str) -> None:
        """Refuses all but the allowed keys and sections, for a command that is not a run."""
        for key in self.settings:
            if key.partition(".")[0] not in allowed or (key in _SECTION_NAMES):
                raise self._error(key, f"{key} means nothing to `paceline {command}`. Remove it.")

    def _check_keys(self, settings: Flat, classes: dict[str, type[Section]]) -> None:
        known = [
            "aux.name",
            *(name for name in RunConfig.model_fields if name not in _SECTION_NAMES),
        ]
        known += [f"{name}.{key}" for name, kind in classes.items() for key in kind.model_fields]
        for key in settings:
            if key in classes or key == "aux":
                raise self._error(key, f"{key} is a section. Set its keys, as in {key}.KEY=VALUE.")
            if key not in known and not is_keyword_argument(key):
                section = key.partition(".")[0]
                scope = f" for {settings[f'{section}.name']}" if section in ("agent", "aux") else ""
                raise self._error(key, f"Unknown key {key}{scope}.{_key_hint(key, known)}")

    def section(self, name: str, kind: type[SectionT]) -> SectionT:
        """Returns one section from the user's settings alone, with no preset behind it."""
        return self._section(name, kind, self.settings)

    def preset_section(self, name: str, kind: type[SectionT]) -> SectionT:
        preset = preset_settings(self.preset, workflow=name)
        return self._section(name, kind, preset | self.settings)

    def _section(self, name: str, kind: type[SectionT], settings: Flat) -> SectionT:
        given = {key: value for key, value in settings.items() if not is_keyword_argument(key)}
        for key in (key for key in KWARGS_KEYS if key.startswith(f"{name}.")):
            if arguments := nested_arguments(settings, key):
                given[key] = arguments
        values = {
            k.removeprefix(f"{name}."): v for k, v in given.items() if k.startswith(f"{name}.")
        }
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
        raise self._error(
            key, f"{key}{shown} is not valid: {problem[0].lower()}{problem[1:].rstrip('.')}."
        )


def _canonical_agent(name: str, fitting: list[str]) -> str:
    """Hints name only the agents that fit the command and the task."""
    if OBJECTIVES.find(name) and not AGENTS.find(name):
        flag = "--objective" if fitting == ["none"] else "--aux"
        raise InputError(f"{name} is an objective, not an agent. Use {flag} {name}.")
    return AGENTS.canonical_name(name, fitting)


def _objectives_by_section(text: str) -> dict[str, str]:
    names = [OBJECTIVES.canonical_name(name.strip()) for name in re.split("[,+]", text)]
    if len(names) == 1:
        return {"aux": names[0]}
    by_section = {f"aux.{section_of(name)}": name for name in names}
    if len(by_section) < len(names) or "none" in names:
        raise InputError(f"{text} lists none, or two objectives of one name. List each once.")
    return by_section
