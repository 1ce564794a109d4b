"""PRISE (Zheng et al., 2024): skills as byte-pair tokens over learned action codes.

The first `code_updates` learn the codes. Then the demonstrations are spelled in them and
byte-pair encoded, and the remaining updates learn which token to choose.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline_base.errors import InputError
from paceline_learner import ranks
from paceline_learner.agents.base import Agent, AgentContext, AgentStep
from paceline_learner.agents.imitation.config import PriseConfig
from paceline_learner.agents.imitation.history_policy import HistoryPolicy
from paceline_learner.agents.imitation.skills.byte_pairs import Vocabulary
from paceline_learner.agents.imitation.skills.table import SkillTable
from paceline_learner.device_batch import DeviceBatch, Observations, unpack_observations
from paceline_learner.networks.layers import masked_mean, mlp, orthogonal
from paceline_learner.optimize import adam, minimise
from paceline_learner.policy import Mode, State
from paceline_replay.datasets.demonstrations import Demonstration, Demonstrations
from paceline_replay.spec import EnvSpec

_CODEBOOK_WEIGHT = 0.25  # The authors weight this term, where VQ-VAE weights the commitment.
_SLICE_STEPS = 128


def _tanh_mlp(*sizes: int) -> nn.Sequential:
    layers = (nn.Tanh() if isinstance(layer, nn.ReLU) else layer for layer in mlp(*sizes))
    return orthogonal(nn.Sequential(*layers))


class Quantiser(nn.Module):
    """Gives an action, in its state, the nearest of a few learned codes."""

    def __init__(self, config: PriseConfig, action_size: int) -> None:
        super().__init__()
        width, hidden = config.width, config.hidden_size
        self.action_encoder = _tanh_mlp(action_size, width, width, width)
        self.joint_encoder = _tanh_mlp(width, hidden, hidden, width)
        self.codebook = nn.Parameter(
            torch.empty(config.codes, width).uniform_(-1, 1) / config.codes
        )

    def forward(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The embeddings, and the numbers of their codes."""
        embeddings = self.joint_encoder(states.detach() + self.action_encoder(actions))
        return embeddings, (embeddings[..., None, :] - self.codebook).square().sum(-1).argmin(-1)


class PrisePolicy(HistoryPolicy):
    """PRISE's policy, whose `head` decodes a state plus a code into an action."""

    def __init__(self, config: PriseConfig, spec: EnvSpec) -> None:
        super().__init__(config, spec)
        width, hidden = config.width, config.hidden_size
        self.quantiser = Quantiser(config, spec.action_size)
        self.skills = SkillTable(config.codes, config.vocabulary_size, config.max_token_steps)
        self.chooser = orthogonal(mlp(width, hidden, hidden, config.vocabulary_size))

    def token_logits(self, states: Tensor) -> Tensor:
        return self.chooser(states).masked_fill(~self.skills.is_choice, -torch.inf)

    def initial_state(self, batch: int) -> State:
        none = torch.zeros(batch, dtype=torch.int64)
        return super().initial_state(batch) | {"skill": none, "steps_left": none}

    def act(
        self, observations: Observations, state: State, is_first: Tensor, mode: Mode
    ) -> tuple[np.ndarray, State]:
        """A token is played to its end, and each of its codes decoded in the state of that step."""
        now, history = self.remember(observations, state, is_first)
        is_due = state["steps_left"] == 0
        skill = torch.where(is_due, self.token_logits(now).argmax(1), state["skill"])
        length = self.skills.lengths[skill]
        steps_left = torch.where(is_due, length, state["steps_left"])
        code = self.quantiser.codebook[self.skills.codes[skill, length - steps_left]]
        return self.head.act(now + code, mode), history | {
            "skill": skill,
            "steps_left": steps_left - 1,
        }


class Prise(Agent):
    Config, Policy = PriseConfig, PrisePolicy
    acting: PrisePolicy

    def __init__(self, config: PriseConfig, context: AgentContext) -> None:
        super().__init__(config, context)
        width, hidden, policy = config.width, config.hidden_size, self.acting
        self.transition = orthogonal(mlp(width, hidden, hidden, width))
        self.projector = orthogonal(mlp(width, hidden, width))
        self.predictor = orthogonal(mlp(width, hidden, width))
        choosing = set(policy.chooser.parameters())
        trained = {
            "codes": [parameter for parameter in self.parameters() if parameter not in choosing],
            "tokens": [*policy.chooser.parameters(), *policy.head.parameters()],
        }
        self.optimizers = {
            stage: adam(parameters, config.learning_rate, weight_decay=config.weight_decay)
            for stage, parameters in trained.items()
        }
        self._has_codes = False

    def use_data(self, demonstrations: Demonstrations) -> None:
        self._demonstrations = demonstrations

    def schedule(self, global_step: int, updates: int) -> None:
        code_updates = self.config.code_updates
        self._has_codes = code_updates is not None and updates >= code_updates
        if self._has_codes and not self.acting.skills.starts.any():
            raise InputError(
                "PRISE has no skills to choose from. With agent.code_updates=0, --init-from must "
                "name a PRISE run that finished learning its codes."
            )

    def after_update(self, updates: int) -> None:
        if updates == (config := self.config).code_updates:
            vocabulary = Vocabulary(config.codes)
            vocabulary.learn(
                self._spellings,
                config.vocabulary_size,
                config.min_pair_count,
                config.max_token_steps,
            )
            self.acting.skills.store(vocabulary)
            self.acting.skills.count_starts(self._spellings)

    def preview_augmentation(self, observations: Observations) -> Observations:
        return self.acting.augmented(observations, self.augment)

    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        stage = "tokens" if self._has_codes else "codes"
        losses, measures = (self._token_losses if self._has_codes else self._code_losses)(batch)
        norm = minimise(torch.stack(list(losses.values())).sum(), self.optimizers[stage])
        named = {f"loss/{name}": loss for name, loss in losses.items()}
        return AgentStep(named | measures | {"gradient_norm": norm}, weights)

    def _code_losses(self, batch: DeviceBatch) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        config, policy, steps = self.config, self.acting, self.config.model_steps
        states, actions = policy.states(batch, steps + 1, self.augment), batch.actions[:, :steps]
        embeddings, numbers = policy.quantiser(states[:, :-1], actions)
        nearest = policy.quantiser.codebook[numbers]
        codes = embeddings + (nearest - embeddings).detach()
        predictions = [states[:, 0]]
        for code in codes.unbind(1):
            predictions.append(self.transition(predictions[-1] + code))
        predicted = self.predictor(self.projector(torch.stack(predictions[1:], dim=1)))
        targets = self.projector(states[:, 1:]).detach()
        numbers_summed = 1 if config.mixture_modes else actions.shape[2]
        decoding = policy.head.errors(states[:, :-1] + codes, actions) / numbers_summed
        errors = {
            "quantisation": (embeddings - nearest.detach()).square().mean(2)
            + _CODEBOOK_WEIGHT * (embeddings.detach() - nearest).square().mean(2),
            "decoder": config.decoder_weight * decoding,
            "dynamics": 2 - 2 * functional.cosine_similarity(predicted, targets, dim=2),
        }
        if config.codeless_weight:
            # A code gives the action away, so the state need not learn to see the object. The
            # chooser, which has only that state, would then be blind to it.
            guessing = policy.head.errors(states[:, :-1], actions) / numbers_summed
            errors["codeless"] = config.codeless_weight * guessing
        is_real = batch.real_steps(steps).flatten()
        losses = {name: steps * masked_mean(e.flatten(), is_real) for name, e in errors.items()}
        uses = ranks.total(numbers[:, 0].bincount(minlength=config.codes))
        return losses, {"codes_used": uses.count_nonzero()}

    def _token_losses(self, batch: DeviceBatch) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        config, policy = self.config, self.acting
        steps = min(config.model_steps, config.max_token_steps) if config.tune_decoder else 1
        labels = self._labels[batch.data_rows]
        policy.eval()
        with torch.no_grad():
            states = policy.states(batch, steps, self.augment)
        policy.train()
        logits = policy.token_logits(states[:, 0])
        losses = {"token": functional.cross_entropy(logits, labels)}
        if config.tune_decoder:
            # Every token is spelled in the same few codes, so each code is decoded only once.
            decoded = states[:, :, None] + policy.quantiser.codebook.detach()
            by_code = policy.head.errors(decoded, batch.actions[:, :steps, None])
            spelled = policy.skills.codes[:, :steps].T.expand(len(labels), -1, -1)
            is_played = (spelled >= 0) & batch.real_steps(steps)[..., None]
            by_token = by_code.gather(2, spelled.clamp(min=0)).where(is_played, 0).sum(1)
            chances = functional.gumbel_softmax(logits)
            losses["decoder"] = config.decoder_weight * (chances * by_token).sum(1).mean()
        return losses, {"token_accuracy": (logits.argmax(1) == labels).float().mean()}

    @cached_property
    def _labels(self) -> Tensor:
        """The token to choose at each row of the data. The labels follow from frozen weights, so a
        resume finds the same ones."""
        skills, data = self.acting.skills, self._demonstrations
        vocabulary, labels = skills.vocabulary(), torch.zeros(data.rows, dtype=torch.int64)
        skills.is_choice.fill_(False)
        for episode, codes in zip(data, self._spellings, strict=True):
            labels[episode.rows] = torch.tensor(vocabulary.first_tokens(codes))
            skills.is_choice[labels[episode.rows]] = True
        skills.count_starts(self._spellings)
        return labels.to(self.context.device)

    @cached_property
    def _spellings(self) -> list[list[int]]:
        """The action codes of each demonstration, step by step."""
        self.acting.eval()
        spellings = [self._spell(episode) for episode in self._demonstrations]
        self.acting.train()
        ranks.copy_from_first(spellings)  # Processors may round a near tie differently.
        return [codes.tolist() for codes in spellings]

    @torch.no_grad()
    def _spell(self, episode: Demonstration) -> Tensor:
        policy, device = self.acting, self.context.device
        parts = torch.from_numpy(episode.observations()).split(_SLICE_STEPS)
        tokens = [
            policy.embed(unpack_observations(policy.spec.fields, p.to(device))) for p in parts
        ]
        padded = torch.cat([tokens[0][:1]] * (self.config.history_steps - 1) + tokens)
        actions = torch.tensor(episode.actions(), device=device)
        return policy.quantiser(policy.summarise(padded[None])[0], actions)[1]
