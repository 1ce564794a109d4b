"""Let Optuna choose settings, and stop poor trials early: python examples/optuna_search.py"""

from typing import Any

import optuna

import paceline


class Prune(paceline.Callback):
    def __init__(self, trial: optuna.Trial) -> None:
        self.trial = trial

    def on_evaluation(self, scores: dict[str, Any]) -> None:
        self.trial.report(scores["eval_return"], scores["eval_frame"])
        if self.trial.should_prune():
            raise optuna.TrialPruned  # The run saves and stops, and then `train` raises this.


def final_return(trial: optuna.Trial) -> float:
    run = paceline.train(
        "gym:Pendulum-v1",
        preset="smoke",
        serial=True,
        agent={"learning_rate": trial.suggest_float("learning_rate", 1e-4, 1e-2, log=True)},
        callbacks=[Prune(trial)],
        out=f"runs/{trial.study.study_name}/{trial.number}",
    )
    return run.summary["eval_return"]


if __name__ == "__main__":
    pruner = optuna.pruners.MedianPruner(n_startup_trials=1)
    study = optuna.create_study(direction="maximize", pruner=pruner)
    study.optimize(final_return, n_trials=3)
    print(f"Best: {study.best_params}")
