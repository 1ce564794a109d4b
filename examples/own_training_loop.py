"""Use Paceline's replay in a loop of your own: python examples/own_training_loop.py"""

import copy

import gymnasium
import numpy as np
import torch
from torch import nn

import paceline

STEPS, WARMUP_STEPS = 8000, 500

torch.manual_seed(0)
env, rng = gymnasium.make("CartPole-v1"), np.random.default_rng(0)
replay = paceline.Replay(
    env.observation_space, env.action_space, capacity=20_000, shards=2, n_step=3
)
network = nn.Sequential(nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))
optimizer = torch.optim.Adam(network.parameters(), 1e-3)

returns = [0.0]
replay.reset(observation := env.reset(seed=0)[0])
for step in range(STEPS):
    explores = step < WARMUP_STEPS or rng.random() < 0.05
    action = int(rng.integers(2) if explores else network(torch.tensor(observation)).argmax())
    observation, reward, terminated, truncated, _ = env.step(action)
    replay.add(action, reward, observation, terminated, truncated)
    returns[-1] += reward
    if terminated or truncated:
        replay.reset(observation := env.reset()[0])
        returns.append(0.0)
    if step % 100 == 0:
        target = copy.deepcopy(network).requires_grad_(False)
    if step >= WARMUP_STEPS:
        sample = replay.sample(64, importance_exponent=0.4)
        batch = {name: torch.from_numpy(array) for name, array in vars(sample).items()}
        wanted = batch["returns"] + batch["discounts"] * target(batch["next_observations"]).amax(1)
        errors = network(batch["observations"]).gather(1, batch["actions"][:, None])[:, 0] - wanted
        optimizer.zero_grad()
        (batch["weights"] * errors.square()).mean().backward()
        optimizer.step()
        replay.update_priorities(sample.keys, errors.detach().abs().numpy())
print(f"Mean return of the last ten episodes: {np.mean(returns[-11:-1]):.0f}")
