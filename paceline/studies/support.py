"""Decides which of a model's predictions its study supports. No other is ever shown."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from paceline.studies.costs import FARTHEST_MULTIPLE, Costs, Counts, counts_of, fit_costs
from paceline.studies.model import TARGET_ERROR, Prediction, check_by_leaving_out, predict_at
from paceline.studies.samples import Sample
from paceline_actors.config import MOST_ACTORS
from paceline_base.names import counted

_WORST_ERROR = 2 * TARGET_ERROR  # Of any one point. Their mean must meet the target itself.
_REFITS = 8
_VARYING_OPTIONS = {
    "actor": "--actors 1,2,4",
    "shard": "--shards 1,2,4",
    "learner": "--vary learner.count=1,2",
}
_BETTER_STUDY = "Measure more actors, for longer --seconds."


def _refits(samples: Sequence[Sample]) -> list[Costs]:
    """Fits the costs several times, each time without another part of the points."""
    points = sorted(set(map(counts_of, samples)))
    parts = [set(points[first::_REFITS]) for first in range(min(len(points), _REFITS))]
    kept = ([sample for sample in samples if counts_of(sample) not in part] for part in parts)
    return [fit_costs(own) for own in kept if own]


class CheckedModel:
    """Holds one workload's fitted `costs`, and the `checks` that say how far to trust them."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.costs, self.checks = fit_costs(samples), check_by_leaving_out(samples)
        self._samples, self._refits = samples, _refits(samples)

    def supported(self, predictions: Iterable[Prediction]) -> list[Prediction]:
        return [prediction for prediction in predictions if not self.objection(prediction)]

    def objection(self, prediction: Prediction) -> str | None:
        """Returns why the study does not support the prediction, and what would, or else None."""
        counts = Counts(prediction.actors, prediction.shards, prediction.learners)
        return (
            self._objection_to_the_model()
            or self._objection_to_counts(counts)
            or self._unmeasured_limit(prediction)
            or self._instability(prediction, counts)
        )

    def _objection_to_the_model(self) -> str | None:
        if not (errors := [abs(check.error) for check in self.checks]):
            return "The model cannot be checked against one point. Run a study with --actors 1,2,4."
        again = "Run the study again in a new folder, on an idle machine"
        if fmean(errors) > TARGET_ERROR or max(errors) > _WORST_ERROR:
            return (
                f"The model misses its own measurements by {fmean(errors):.0%} on average and by "
                f"up to {max(errors):.0%}. {again}, with longer --seconds."
            )
        if fmean(sample.is_contended for sample in self._samples) > 0.5:
            return f"Other programs filled the machine during most measurements. {again}."
        return None

    def _objection_to_counts(self, counts: Counts) -> str | None:
        if counts.actors > MOST_ACTORS:
            return f"A run takes at most {MOST_ACTORS:,} actors."
        for role, option in _VARYING_OPTIONS.items():
            count, measured = getattr(counts, f"{role}s"), self.costs.measured_numbers(role)
            if count not in measured and len(measured) == 1:
                return (
                    f"The study measured only {counted(max(measured), role)}, and so not what "
                    f"another number costs. Run one with {option}."
                )
            if role != "actor" and count > FARTHEST_MULTIPLE * max(measured):
                return (
                    f"That takes over {FARTHEST_MULTIPLE} times the {counted(max(measured), role)} "
                    "that the study measured. Measure more."
                )
        return None

    def _unmeasured_limit(self, prediction: Prediction) -> str | None:
        """Finds a role whose steps seemed free, but which would limit if they were all its work."""
        fastest = max(self._samples, key=lambda sample: sample.frames_per_second)
        growth = prediction.frames_per_second / fastest.frames_per_second
        for role, processes in {"shard": prediction.shards, "store": 1, "inference": 1}.items():
            cost, used = self.costs.cpu_cores.get(role), fastest.used("cpu_cores", role) or 0
            if cost and not cost.prices["steps"] and growth > 1 and growth * used > processes:
                return (
                    f"What a step costs the {role} was too small to measure, and may limit such a "
                    f"run. {_BETTER_STUDY}"
                )
        return None

    def _instability(self, prediction: Prediction, counts: Counts) -> str | None:
        """Finds a prediction that a few points decide, as noise does far beyond the measured."""
        refits = [
            costs
            for costs in self._refits
            if costs.knows("shard", counts.shards) and costs.knows("learner", counts.learners)
        ]
        change = max(
            (
                abs(getattr(other, figure) / getattr(prediction, figure) - 1)
                for other in (predict_at(costs, counts, prediction.cores) for costs in refits)
                for figure in ("frames_per_second", "updates_per_second", "cpu_cores")
            ),
            default=0.0,
        )
        if change > _WORST_ERROR:
            return (
                f"The prediction changes by {change:.0%} when a part of the study is left out. "
                f"{_BETTER_STUDY}"
            )
        return None
