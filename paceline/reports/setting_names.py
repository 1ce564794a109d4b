"""What a paper calls each setting, and which settings mean anything to a run."""

import re
from collections.abc import Callable

from paceline.reports.runs import Result
from paceline.reports.style import Style
from paceline_services.planning.config import WORKFLOWS

SECTIONS = {
    "": "Training",
    "data": "Data",
    "env": "Environment",
    "replay": "Replay",
    "agent": "Agent",
    "aux": "Objective",
    "eval": "Evaluation",
}
# Any other setting is named by the words of its key.
_NAMES = {
    "preset": "Paceline preset",
    "encoder": "pretrained encoder",
    "init_from": "initial weights",
    "data.paths": "datasets",
    "data.demos": "demonstrations",
    "data.share": "share of a batch from data",
    "env.size": "image size in pixels",
    "env.pixels": "observes images",
    "env.proprio": "observes own positions",
    "env.render": "rendering quality",
    "env.protocol": "Atari protocol",
    "env.max_episode_frames": "episode limit in frames",
    "env.success": "step at which success counts",
    "actor.count": "actors",
    "actor.envs": "environments per actor",
    "learner.count": "learners",
    "learner.bf16": "bfloat16 encoders",
    "replay.capacity": "replay capacity in steps",
    "replay.max_bytes": "replay's byte budget",
    "replay.samples_per_insert": "samples per agent step",
    "replay.warmup_steps": "warm-up steps",
    "replay.priority_exponent": "priority exponent α",
    "replay.importance_start": "importance exponent β at first",
    "replay.importance_end": "importance exponent β at last",
    "agent.name": "agent",
    "agent.n_step": "steps in a return",
    "agent.discount": "discount γ",
    "agent.shift_pixels": "random shift in pixels",
    "agent.random_warmup": "random actions in warm-up",
    "agent.target_rate": "target update rate τ",
    "agent.target_every_updates": "updates per target update",
    "agent.actor_every_updates": "updates per actor update",
    "agent.noise_start": "exploration σ at first",
    "agent.noise_end": "exploration σ at last",
    "agent.noise_decay_steps": "steps of σ's decay",
    "agent.noisy_std": "σ of the noisy layers",
    "agent.train_epsilon": "ε in training",
    "agent.eval_epsilon": "ε in evaluation",
    "agent.value_min": "lowest atom",
    "agent.value_max": "highest atom",
    "agent.log_std_min": "least log σ",
    "agent.log_std_max": "greatest log σ",
    "agent.field_size": "features per input",
    "agent.output": "bound on actions",
    "agent.views": "augmented views",
    "aux.name": "objective",
    "aux.weight": "objective's weight",
    "aux.steps": "prediction steps K",
    "aux.infonce": "InfoNCE loss",
    "aux.curl": "CURL loss",
    "aux.reward": "reward loss",
    "eval.episodes": "episodes per evaluation",
    "eval.every_frames": "frames between evaluations",
    "eval.every_updates": "updates between evaluations",
}
# These set how the work is done. They are listed only where methods differ in them.
PLUMBING = (
    *("serial", "weights.", "actor.inference", "learner.count", "learner.tf32", "eval.at_start"),
    *("replay.shards", "replay.max_bytes", "replay.compress", "replay.chunk_steps"),
    *("replay.slack_steps", "replay.max_priority_lag_updates", "data.held_out_by"),
)


def name_of(key: str, style: Style, with_section: bool = True) -> str:
    """Returns the style file's name for a setting, or else its name in words."""
    if known := style.file.settings.get(key) or _NAMES.get(key):
        return known
    section, _, rest = key.partition(".")
    words = re.sub(r"[._]", " ", rest if section in (*SECTIONS, "learner") else key)
    return f"objective's {words}" if section == "aux" and with_section else words


def _has_vectors(run: Result) -> bool:
    if fields := run.fields:
        return any(field["kind"] == "vector" for field in fields.to_json().values())
    return not run.sees_images or bool(run.settings.get("env.proprio"))


def _has_text(run: Result) -> bool:
    if fields := run.fields:
        return any(field["kind"] == "text" for field in fields.to_json().values())
    return run.task.startswith(("libero:", "robot:"))


def _has_several_inputs(run: Result) -> bool:
    is_alone = not (_has_text(run) or len(run.settings.get("env.cameras", [])) > 1)
    is_alone &= len(run.fields or ()) < 2
    return not is_alone or (_has_vectors(run) and run.settings.get("agent.vector_encoder") != "raw")


def _depends_on_actors(run: Result) -> bool:
    has_ladder = (
        run.settings.get("agent.actor_epsilons") or run.settings.get("agent.name") == "r2d2"
    )
    return bool(has_ladder) or run.settings.get("replay.samples_per_insert") is None


def _unless(key: str, *values: object) -> Callable[[Result], bool]:
    return lambda run: run.settings.get(key) not in values


# Each condition, by the keys that mean something only under it.
_CONDITIONS: dict[str, Callable[[Result], bool]] = {
    "env.size env.keep_aspect env.grayscale env.cameras env.render agent.encoder agent.views "
    "agent.shift_pixels agent.intensity_noise agent.crop_pixels agent.trunk_tanh "
    "agent.one_encoder "
    "env.round_small_images aux.shift_pixels aux.intensity_noise": lambda run: (
        run.sees_images is not False
    ),
    "agent.feature_size": lambda run: (
        run.sees_images is not False or run.settings["agent.name"] != "sac"
    ),
    "agent.vector_encoder": _has_vectors,
    "agent.text_encoder": _has_text,
    "agent.field_size": _has_several_inputs,
    "env.render": lambda run: run.task.startswith(("dmc:", "metaworld:", "libero:")),
    "env.supersample": _unless("env.supersample", 1, None),
    "agent.pessimistic": _unless("agent.critics", 1),
    "agent.atoms agent.value_min agent.value_max": _unless("agent.atoms", None),
    "env.success": lambda run: run.has_successes,
    "agent.normalise_observations": lambda run: (
        run.sees_images is not False or run.settings["agent.vector_encoder"] != "raw"
    ),
    "env.protocol": lambda run: run.task.startswith("atari:"),
    "actor.count actor.envs": _depends_on_actors,
    "agent.random_warmup": lambda run: run.workflow == "train",
    "agent.reset_every_updates": lambda run: (
        run.settings.get("agent.encoder_mode") == "reset" or run.settings["agent.name"] == "bbf"
    ),
    "agent.encoder_mode": lambda run: (
        run.settings["agent.encoder_mode"] != "finetune" or bool(run.settings.get("encoder"))
    ),
    "agent.learning_rate_schedule agent.learning_rate_end_share": _unless(
        "agent.learning_rate_schedule", "constant"
    ),
    "agent.n_step agent.discount": _unless(
        "agent.name", "none", "bc", "bc-transformer", "prise", "flare", "tracevla", "dt"
    ),
    "agent.hidden_size": _unless("agent.name", "none"),
    "agent.infonce_weight agent.age_decay agent.least_age_weight": _unless("agent.debiased", False),
    "agent.terminal_weight agent.max_gradient_norm": _unless("agent.debiased", True),
    "aux.weight": _unless("aux.name", "none"),
    "env.vectorised": _unless("env.vectorised", False),
    "aux.temperature": _unless("aux.similarity", "cosine"),
    "aux.mask_share": _unless("aux.transition", "causal", "gru"),
    "data.share": lambda run: run.workflow == "train" or bool(run.settings.get("data.videos")),
}


def applies(key: str, run: Result) -> bool:
    """Returns whether a setting can have had any effect on a run."""
    return WORKFLOWS[run.workflow].uses(key) and all(
        holds(run) for keys, holds in _CONDITIONS.items() if key in keys.split()
    )
