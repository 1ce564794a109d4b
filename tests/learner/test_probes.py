from dataclasses import replace

import pytest
import torch
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from paceline_learner.diagnostics import probes


def splits(actions, rewards=lambda features: features[:, 0], width=8):
    torch.manual_seed(0)
    both = torch.randn(1500, width).split(1000)
    return [probes.Split(features, actions(features), rewards(features)) for features in both]


def test_scores_are_scikit_learns():
    torch.manual_seed(0)
    predicted, actual = torch.randint(4, (50,)), torch.randint(1, 6, (50,))
    expected = metrics.f1_score(actual, predicted, average="macro")
    assert probes.macro_f1(predicted, actual) == pytest.approx(expected)
    tied_scores, labels = (predicted + actual).float(), actual > 3
    assert probes.auc(tied_scores, labels) == pytest.approx(
        metrics.roc_auc_score(labels, tied_scores)
    )
    predicted, actual = torch.randn(2, 50, 3) * torch.tensor([1, 2, 3])
    expected = metrics.r2_score(actual, predicted, multioutput="variance_weighted")
    assert probes.r2(predicted, actual) == pytest.approx(expected)
    assert probes.r2(predicted, torch.ones(50, 3)) is None


def test_action_probes_find_what_is_there_and_nothing_else():
    assert probes.action_f1(*splits(lambda f: f[:, :3].argmax(1)), 3, epochs=30) > 0.95
    noise = splits(lambda f: torch.randint(3, (len(f),)), width=2000)
    assert probes.action_f1(*noise, 3, epochs=10) < 0.4
    half_noise = splits(lambda f: 5 + f[:, :2] + torch.randn(len(f), 2))
    assert probes.action_r2(*half_noise, 50) == pytest.approx(0.5, abs=0.06)
    assert probes.action_r2(*splits(lambda f: torch.randn(len(f), 2), width=2000), 20) < 0


def test_standardising_makes_the_action_probe_blind_to_scale():
    fitted, held_out = splits(lambda f: f[:, :3].argmax(1))
    faint = [replace(split, features=1 + split.features / 1000) for split in (fitted, held_out)]
    assert probes.action_f1(*faint, 3, epochs=30) < 0.5
    scaled = probes.standardised(*faint)
    assert probes.action_f1(*scaled, 3, epochs=30) > 0.95
    expected = StandardScaler().fit(fitted.features.numpy()).transform(held_out.features.numpy())
    assert scaled[1].features.numpy() == pytest.approx(expected, abs=0.01)


def test_the_reward_probe_is_logistic_regression():
    fitted, held_out = splits(lambda f: f, lambda f: -(f[:, 0] + torch.randn(len(f)) > 0.3).float())
    inputs = [own.features - own.features.mean(1, keepdim=True) for own in (fitted, held_out)]
    inputs = [own / own.norm(dim=1, keepdim=True) for own in inputs]
    model = LogisticRegression(C=1e5, fit_intercept=False).fit(inputs[0], fitted.rewards != 0)
    expected = metrics.f1_score(held_out.rewards != 0, model.predict(inputs[1]))
    ranked = metrics.roc_auc_score(held_out.rewards != 0, model.decision_function(inputs[1]))
    found = probes.reward_scores(fitted, held_out, 100)
    assert found == pytest.approx({"reward_f1": expected, "reward_auc": ranked}, abs=0.01)


def test_dense_rewards_are_split_at_the_median_and_constant_ones_have_no_score():
    fitted, held_out = splits(lambda f: f, lambda f: 3 + f[:, 0] - f[:, 1])
    assert "median" in probes.reward_labels(fitted.rewards, held_out.rewards)[0]
    assert probes.reward_scores(fitted, held_out, 100)["reward_f1"] > 0.9
    constant = splits(lambda f: f, lambda f: torch.ones(len(f)))
    assert probes.reward_scores(*constant, 100) == {"reward_f1": None, "reward_auc": None}
