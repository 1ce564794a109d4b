"""PRISE's three stages, each against a plain restatement or another library."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from small_learners import RandomDemonstration, batches_for, make_learner, moved_by, owners
from torch.nn import functional

from paceline_learner.agents.imitation.skills.byte_pairs import Vocabulary
from paceline_learner.policy import Mode
from paceline_replay.batch import past
from paceline_replay.datasets.demonstrations import Demonstrations

STILL = {"shift_pixels": 0, "dropout": 0}
RUNS = st.lists(st.tuples(st.integers(0, 3), st.integers(1, 6)), min_size=1, max_size=12)


def test_a_worked_example_of_merging():
    vocabulary = Vocabulary(3)
    vocabulary.learn([[0, 1, 0, 1, 2], [0, 1, 2, 2]], size=9, min_count=2, max_length=3)
    assert vocabulary.spellings[3:] == [(0, 1), (0, 1, 2)]
    assert vocabulary.encode([0, 1, 0, 1, 2, 2]) == [3, 4, 2]
    assert vocabulary.first_tokens([0, 1, 0, 1, 2, 2]) == [3, 1, 4, 1, 2, 2]
    short = Vocabulary(3)
    short.learn([[0, 1, 0, 1, 2], [0, 1, 2, 2]], size=9, min_count=2, max_length=2)
    assert short.spellings[3:] == [(0, 1)]


@settings(max_examples=25)
@given(st.lists(RUNS, min_size=1, max_size=5), st.integers(4, 16))
def test_the_vocabulary_is_that_of_the_library_which_the_authors_use(runs, size):
    import tokenizers

    episodes = [[code for code, count in episode for _ in range(count)] for episode in runs]
    words = ["".join("abcd"[code] for code in episode) for episode in episodes]
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE())
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=size, min_frequency=2, initial_alphabet=list("abcd"), show_progress=False
    )
    theirs.train_from_iterator(words, trainer)
    ours = Vocabulary(4)
    ours.learn(episodes, size, min_count=2, max_length=1000)
    spelled = {"".join("abcd"[c] for c in codes): n for n, codes in enumerate(ours.spellings)}
    assert spelled == theirs.get_vocab()
    for episode, word in zip(episodes, words, strict=True):
        assert ours.encode(episode) == theirs.encode(word).ids
        suffixes = [theirs.encode(word[step:]).ids[0] for step in range(len(word))]
        assert ours.first_tokens(episode) == suffixes


def played_states(policy, observations):
    """The state at each step of one episode, as the policy computes it while it acts."""
    memory, states = policy.initial_state(1), []
    for step, observation in enumerate(observations):
        now, memory = policy.remember(observation[None], memory, torch.tensor([step == 0]))
        states.append(now[0])
    return states


def window_states(policy, batch, row):
    keys = [past(1), *range(4)]
    return played_states(policy, [batch.states[key][row] for key in keys])[1:]


def test_the_code_losses_and_their_gradients_are_the_published_ones():
    learner = make_learner("prise", agent_options=STILL)
    agent, policy, batch = learner.agent, learner.agent.acting, batches_for(learner)["agent"]
    quantiser, total = policy.quantiser, 0
    for row, length in enumerate(batch.lengths.tolist()):
        states = window_states(policy, batch, row)
        predicted = states[0]
        for state, action, following in zip(
            states, batch.actions[row, :length], states[1:], strict=False
        ):
            embedding = quantiser.joint_encoder(state.detach() + quantiser.action_encoder(action))
            nearest = quantiser.codebook[torch.cdist(embedding[None], quantiser.codebook).argmin()]
            total += functional.mse_loss(embedding, nearest.detach())
            total += 0.25 * functional.mse_loss(embedding.detach(), nearest)
            code = embedding - embedding.detach() + nearest.detach()
            total += functional.l1_loss(policy.head.layers(state + code), action)
            predicted = agent.transition(predicted + code)
            pair = agent.predictor(agent.projector(predicted)), agent.projector(following).detach()
            total += (pair[0] / pair[0].norm() - pair[1] / pair[1].norm()).square().sum()
    expected, found = 3 * total / batch.lengths.sum(), sum(agent._code_losses(batch)[0].values())
    assert found.item() == pytest.approx(expected.item(), rel=1e-5)
    trained = learner.optimizers["codes"].param_groups[0]["params"]
    gradients = (torch.autograd.grad(loss, trained) for loss in (found, expected))
    for ours, plain in zip(*gradients, strict=True):
        assert torch.allclose(ours, plain, 1e-3, 1e-5)


def test_the_codeless_loss_teaches_the_encoder_what_a_code_would_give_away():
    learner = make_learner("prise", agent_options=STILL | {"codeless_weight": 2})
    agent, policy, batch = learner.agent, learner.agent.acting, batches_for(learner)["agent"]
    errors = [
        functional.l1_loss(policy.head.layers(state), action)
        for row, length in enumerate(batch.lengths.tolist())
        for state, action in zip(
            window_states(policy, batch, row), batch.actions[row, :length], strict=False
        )
    ]
    (found := agent._code_losses(batch)[0]["codeless"]).backward()
    assert found.item() == pytest.approx(2 * 3 * torch.stack(errors).mean().item(), rel=1e-5)
    assert all(parameter.grad.any() for parameter in policy.encoder.parameters())
    assert all(parameter.grad is None for parameter in policy.quantiser.parameters())


@pytest.fixture
def with_skills():
    options = STILL | {"code_updates": 1, "min_pair_count": 2, "max_token_steps": 4}
    learner = make_learner("prise", agent_options=options)
    episodes = [RandomDemonstration(slice(0, 30)), RandomDemonstration(slice(31, 50))]
    learner.agent.use_data(Demonstrations(episodes, 51))
    learner.update(batches_for(learner), 0, 1)
    return learner, episodes


def test_labels_come_from_the_states_that_acting_sees(with_skills):
    learner, episodes = with_skills
    policy, vocabulary = learner.agent.acting, learner.agent.acting.skills.vocabulary()
    assert len(vocabulary.merges) == 4
    for episode in episodes:
        states = torch.stack(played_states(policy, torch.tensor(episode.observations())))
        codes = policy.quantiser(states, torch.tensor(episode.actions()))[1].tolist()
        expected = [vocabulary.encode(codes[step:])[0] for step in range(len(codes))]
        assert learner.agent._labels[episode.rows].tolist() == expected
    labels = {int(n) for episode in episodes for n in learner.agent._labels[episode.rows]}
    assert set(policy.skills.is_choice.nonzero()[:, 0].tolist()) == labels


def test_the_token_losses_decode_every_token_and_move_only_the_heads(with_skills, monkeypatch):
    learner, _ = with_skills
    agent, policy, batch = learner.agent, learner.agent.acting, batches_for(learner)["agent"]
    monkeypatch.setattr(functional, "gumbel_softmax", lambda logits: logits.softmax(1))
    losses, expected = agent._token_losses(batch)[0], np.zeros(2)
    for row, length in enumerate(batch.lengths.tolist()):
        states = window_states(policy, batch, row)
        chances = policy.token_logits(states[0]).softmax(0)
        expected[0] -= chances[agent._labels[row]].log().item()
        for chance, codes in zip(chances, policy.skills.vocabulary().spellings, strict=True):
            for step, code in enumerate(codes[: min(3, length)]):
                action = policy.head.layers(states[step] + policy.quantiser.codebook[code])
                expected[1] += (chance * (action - batch.actions[row, step]).abs().sum()).item()
    assert [losses["token"].item(), losses["decoder"].item()] == pytest.approx(expected / 6, 1e-4)
    moved = moved_by(agent, lambda: learner.update({"agent": batch}, 0, 1))
    assert owners(moved, 2) == {"acting.chooser", "acting.head"}


@torch.no_grad()
def test_a_token_is_played_to_its_end_in_the_states_that_follow():
    policy = make_learner("prise", agent_options=STILL).agent.acting.eval()
    policy.skills.store(Vocabulary(10, [(4, 7), (10, 2)]))
    choices = iter([11, 0, 0, 5, 10, 0])  # Those in the middle of a token must be ignored.
    policy.token_logits = lambda _: functional.one_hot(torch.tensor([next(choices)]), 14)
    observations = torch.tensor(RandomDemonstration(slice(0, 6)).observations())
    memory, states = policy.initial_state(1), played_states(policy, observations)
    for step, code in enumerate([4, 7, 2, 5, 4, 7]):
        action, memory = policy.act(
            observations[step][None], memory, torch.tensor([not step]), Mode()
        )
        expected = policy.head.layers(states[step] + policy.quantiser.codebook[code])
        assert np.allclose(action[0], expected, atol=1e-6)
