"""Restates the settings of an earlier config format, so that they make the run that they made."""

from typing import Any

from paceline_learner.encoders.migration import name_without_padding


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """Returns flat settings in today's format."""
    if "format" in stored and "env.render" in stored:  # A run wrote these, maybe before this key.
        stored = stored | {"env.distractors": stored.get("env.distractors", "none")}
    if stored.get("format") == 1:
        stored = _from_format_1(stored)
    return _from_format_2(stored) if stored.get("format") == 2 else stored


def _from_format_2(stored: dict[str, Any]) -> dict[str, Any]:
    implied: dict[str, Any] = {}
    if str(stored.get("task")).startswith("gym:"):
        implied |= {"env.success": "any", "env.round_small_images": True}
    if stored.get("env.protocol") in ("mrq", "btr"):
        implied["env.blank_first_stack"] = True
    if "agent.name" in stored:
        implied |= {"agent.normalise_observations": False, "agent.normalise_rewards": False}
    if "agent.forget_bias" in stored:  # It is R2D2, or extends it.
        implied["agent.advantage_bias"] = True
    return implied | stored | {"format": 3}


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    settings, task = stored | {"format": 2}, str(stored.get("task"))
    if isinstance(encoder := stored.get("agent.encoder"), str):
        size = stored.get("env.size")
        sides = [size] if isinstance(size, int) and not stored.get("env.keep_aspect") else None
        settings["agent.encoder"] = name_without_padding(encoder, sides)
    if stored.get("agent.name") in ("prise", "bc-transformer"):
        settings |= {"agent.position_base": 10_000, "agent.colour_jitter": 0}
    if task.startswith("libero:"):
        settings["env.bddl_instruction"] = True
    if task.startswith("robot:"):
        settings["data.held_out_by"] = "position"
    if stored.get("workflow") == "pretrain":
        settings["data.held_out_share"] = 0
    return settings
