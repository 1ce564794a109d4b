"""The methods paragraph's clauses on what a group's agents saw, and how they were scored.

Each function returns the pieces of one clause, or none if there is nothing to say.
"""

from collections import Counter

from paceline.reports.citations import STICKY_ACTIONS, Words
from paceline.reports.groups import Group
from paceline.reports.phrases import listed, span
from paceline.reports.published import dmc_scale
from paceline.reports.runs import Result
from paceline.reports.setting_names import applies
from paceline_actors.distractor_names import NO_DISTRACTORS
from paceline_replay.fields import Image, Vector

# The simulator's own table cannot be imported without the simulator. A test holds this to it.
STICKY_CHANCES = dict.fromkeys(("sticky", "mrq", "btr"), 0.25)
_STEPS = {"any": "at any step", "last": "at its last step"}


def _images(count: int, is_grey: bool, width: int, height: int) -> str:
    shade = "grey" if is_grey else "colour"
    return f"{span([count], f'{shade} images')} of {width}×{height} pixels"


def _recorded_inputs(run: Result) -> str | None:
    if not run.fields:
        return None
    stack, words = run.settings["env.frame_stack"], []
    images_first = {**run.fields.images, **run.fields}
    for field, count in Counter(images_first.values()).items():
        if isinstance(field, Image) and field.channels in (1, 3):
            words.append(_images(stack, field.channels == 1, field.width, field.height))
        elif isinstance(field, Image):
            sides = f"{field.width}×{field.height} cells with {field.channels} channels"
            words.append(f"{span([stack], 'grids')} of {sides}")
        else:
            vector = "the state" if not run.sees_images else "a state vector"
            words.append(vector if isinstance(field, Vector) else "an instruction")
        words[-1] += f" from each of {count} cameras" * (count > 1 and isinstance(field, Image))
    return listed(words)


def _inputs(run: Result) -> str:
    """Describes a run's observation from its record, or else as far as its settings tell."""
    env = {key.removeprefix("env."): value for key, value in run.settings.items()}
    if run.sees_images is False:
        steps = f" at the last {env['frame_stack']} steps" * (env["frame_stack"] > 1)
        return f"the state{steps} and no image"
    if recorded := _recorded_inputs(run):
        return recorded
    if run.is_gymnasium or run.task.startswith("robot:"):
        return (
            f"a frame stack of {env['frame_stack']}, with any image scaled to {env['size']} pixels"
        )
    images = _images(env["frame_stack"], env["grayscale"], env["size"], env["size"])
    return images + " and a state vector" * bool(env.get("proprio"))


def observation(group: Group) -> Words:
    run, extras = group.finished[0], ""
    if (distractors := run.settings["env.distractors"]) != NO_DISTRACTORS:
        extras += f", under Paceline's distractors ({distractors.replace('+', ', ')})"
    is_simplified = run.settings["env.render"] != "exact" and not run.is_gymnasium
    extras += ", rendered at a reduced quality" * bool(is_simplified and run.sees_images)
    if limit := run.settings.get("env.max_episode_frames"):
        extras += f", episodes were cut at {span([limit], 'frames')}"
    repeat = span([run.settings["env.action_repeat"]], "frames")
    return (f"an observation had {_inputs(run)}{extras}, and each action lasted {repeat}",)


def atari_rules(group: Group) -> Words:
    if not group.task.startswith("atari:"):
        return ()
    if chance := STICKY_CHANCES.get(group.finished[0].settings["env.protocol"]):
        return "games had ", STICKY_ACTIONS, f" with a probability of {chance:g}"
    return ("games had no sticky actions",)


def units(group: Group) -> Words:
    run, keys = group.finished[0], {k: f"agent.normalise_{k}" for k in ("observations", "rewards")}
    scaled = [name for name, key in keys.items() if run.settings.get(key) and applies(key, run)]
    return (f"the learner normalised {listed(scaled)}, and scores are raw",) if scaled else ()


def success_rule(group: Group) -> Words:
    run = group.scored[0]
    if not run.has_successes:
        return ()
    rule = run.settings.get("env.success")
    if rule is None and run.task.startswith(("gym:", "envpool:")):
        return (
            "an episode is a success if the task gives is_success at its last step, or success at "
            "any step",
        )
    return (f"an episode is a success if the task reports one {_STEPS[rule or 'any']}",)


def normalisation(group: Group) -> Words:
    if group.scale:
        low, high = group.scale
        return (f"scores are normalised so that {low:g} becomes 0 and {high:g} becomes 1",)
    if group.task.startswith("dmc:"):
        return (f"returns are normalised by dividing them by {dmc_scale(group.task):,}",)
    if group.task.startswith("atari:"):
        return ("scores are normalised so that random play gets 0 and a human's score is 1",)
    return ("success rates are aggregated as they are",)
