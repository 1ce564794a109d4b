"""SimTPR's own update, on states alone, with its published networks."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline.bench.textbook.pixels import random_intensity, random_shift, simtpr_encoder

ENCODED, WIDTH, HEADS = 3136, 512, 8


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.inputs = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.output = nn.Linear(WIDTH, WIDTH)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2048), nn.GELU(), nn.Linear(2048, WIDTH)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        count, length, _ = tokens.shape
        query, key, value = (
            part.reshape(count, length, HEADS, -1).transpose(1, 2)
            for part in self.inputs(self.norm(tokens)).chunk(3, dim=2)
        )
        scores = query @ key.transpose(2, 3) / (WIDTH / HEADS) ** 0.5
        future = torch.ones(length, length, dtype=torch.bool, device=tokens.device).triu(1)
        mixed = scores.masked_fill(future, -torch.inf).softmax(3) @ value
        tokens = tokens + self.output(mixed.transpose(1, 2).reshape(count, length, WIDTH))
        return tokens + self.feed_forward(tokens)


class TextbookSimTpr(nn.Module):
    def __init__(self, channels: int, device: torch.device) -> None:
        super().__init__()
        self.encoder = simtpr_encoder(channels)
        self.projector = nn.Sequential(
            nn.Linear(ENCODED, WIDTH, bias=False), nn.ReLU(), nn.Linear(WIDTH, WIDTH)
        )
        self.transformer = nn.Sequential(_Block(), _Block())
        self.predictor = nn.Sequential(
            nn.Linear(WIDTH, WIDTH, bias=False),
            nn.BatchNorm1d(WIDTH),
            nn.ReLU(),
            nn.Linear(WIDTH, WIDTH),
        )
        self.to(device)
        adam = torch.optim.AdamW(self.parameters(), 3e-4, (0.9, 0.95), 1.5e-4, weight_decay=1e-5)
        self.optimizers = {"simtpr": adam}

    def update(self, sequences: Tensor) -> dict[str, Tensor]:
        """`sequences` is (B, states, C, H, W)."""
        count, states, *image = sequences.shape
        joined = sequences.float().flatten(1, 2)  # One draw covers a whole sequence.
        views = torch.cat([random_intensity(random_shift(joined)) for _ in range(2)]) / 255
        latents = self.projector(self.encoder(views.view(-1, *image))).view(2 * count, states, -1)

        half = torch.arange(WIDTH // 2, device=latents.device)
        times = torch.arange(states - 1, device=latents.device)
        angles = times[:, None] / 10_000 ** (half / len(half))
        outputs = self.transformer(latents[:, :-1] + torch.cat([angles.sin(), angles.cos()], dim=1))
        predictions = self.predictor(outputs.flatten(0, 1)).chunk(2)
        targets = latents[:, 1:].flatten(0, 1).chunk(2)
        distances = [
            (2 - 2 * functional.cosine_similarity(prediction, target.detach())).mean()
            for prediction, target in zip(predictions, targets[::-1], strict=True)
        ]
        units = [functional.normalize(target) for target in targets]
        first, second = ((unit - unit.mean(0)) / unit.std(0) for unit in units)
        errors = (first.T @ second / len(first) - torch.eye(WIDTH, device=first.device)).square()
        decorrelation = errors.trace() + 0.005 * (errors.sum() - errors.trace())
        losses = {
            "similarity": torch.stack(distances).mean(),
            "decorrelation": 0.01 * decorrelation,
        }

        self.optimizers["simtpr"].zero_grad()
        (losses["similarity"] + losses["decorrelation"]).backward()
        nn.utils.clip_grad_norm_(self.parameters(), 0.5)
        self.optimizers["simtpr"].step()
        return losses
