"""Fitting a reward model to preferences or ratings: first its head, and then all of it."""

from collections.abc import Iterator, Sequence
from itertools import combinations, groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mtgym.data.cutting import plain
from mtgym.errors import require
from mtgym.judges.reward_model import LOG_PROB, MEAN_LOG_PROB, RewardModel
from mtgym.models.storage import copy_to_cpu

_PENALTIES = (1e3, 1.0, 1e-1, 1e-2, 1e-3, 1e-5)  # on the weights of the hidden state
_LIKELIHOOD_MIX = 0.5  # of the chosen translations, which keeps log p meaningful


class Label(NamedTuple):
    """Two translations with the preferred one first, or one with its rating."""

    source: str
    translations: tuple[str, ...]
    rating: float = 0.0


def label_loss(rewards: Tensor, ratings: Tensor) -> Tensor:
    """−log σ(r(chosen) − r(rejected)) for (N, 2) rewards, or (r − rating)² for (N, 1)."""
    if rewards.shape[1] == 2:
        return -functional.logsigmoid(rewards[:, 0] - rewards[:, 1]).mean()
    return functional.mse_loss(rewards[:, 0], ratings)


def fit_reward(
    model: RewardModel, labels: Sequence[Label], *, held_out: float, seed: int, **training: Any
) -> dict[str, Any]:
    """Fit `model` in place, and return how it and its start's log p do on held-out sources."""
    torch.manual_seed(seed % 2**64)
    rng, ratings = np.random.default_rng(seed), np.array([each.rating for each in labels])
    mean, deviation = ratings.mean(), ratings.std() or 1.0
    scaled = [each._replace(rating=(each.rating - mean) / deviation) for each in labels]
    test, dev, train = _split(scaled, held_out, rng)
    start = _features(model, test) if test else None

    loss, epoch = _fit_head(model, train, dev or train), 0
    best = copy_to_cpu(model.state_dict())
    for passes in _train(model, train, rng, **training):
        with torch.no_grad():
            now = _loss(model, _features(model, dev or train), dev or train).item()
        if now < loss:
            loss, epoch, best = now, passes, copy_to_cpu(model.state_dict())
    model.load_state_dict(best)
    model.weights.data.mul_(deviation)
    model.bias.data.mul_(deviation).add_(mean)

    report: dict[str, Any] = {"labels": len(train), "epoch": epoch, "held_out_labels": len(test)}
    if start is not None:
        rivals = {
            "learned": model.head(_features(model, test)).detach(),
            "log_prob": start[..., LOG_PROB],
            "log_prob_per_token": start[..., MEAN_LOG_PROB],
        }
        report["held_out"] = {name: agreement(r.cpu().numpy(), test) for name, r in rivals.items()}
    return report


def agreement(rewards: np.ndarray, labels: Sequence[Label]) -> dict[str, float]:
    """The share of a source's pairs that (N, K) rewards order rightly, and Pearson's r for ratings.

    A tie in the rewards counts half. Labels of one source must stand together.
    """
    figures, ratings = {}, [each.rating for each in labels]
    margins = rewards[:, 0] - rewards[:, -1]
    if rewards.shape[1] == 1:
        if np.ptp(ratings) and np.ptp(rewards):
            figures["correlation"] = float(np.corrcoef(rewards[:, 0], ratings)[0, 1])
        groups = groupby(range(len(labels)), lambda row: labels[row].source)
        pairs = [pair for _, rows in groups for pair in combinations(rows, 2)]
        margins = np.array(
            [
                (rewards[i, 0] - rewards[j, 0]) * (ratings[i] - ratings[j])
                for i, j in pairs
                if ratings[i] != ratings[j]
            ]
        )
    if len(margins):
        figures["accuracy"] = float((1 + np.sign(margins)).mean() / 2)
    return figures


def _split(labels: list[Label], share: float, rng: np.random.Generator) -> list[list[Label]]:
    """Test, dev and train, with no source in two of them."""
    by_source: dict[str, list[Label]] = {}
    for each in labels:
        by_source.setdefault(plain(each.source), []).append(each)
    groups, size = list(by_source.values()), int(share * len(by_source))
    require(
        size > 0 or not share,
        f"{len(groups)} sources are too few to hold out {share:.0%}. Change --held-out.",
    )
    parts = np.split(rng.permutation(len(groups)), [size, 2 * size])
    return [[each for number in part for each in groups[number]] for part in parts]


def _sentences(labels: Sequence[Label]) -> list[tuple[str, str]]:
    return [(each.source, text) for each in labels for text in each.translations]


def _features(model: RewardModel, labels: Sequence[Label]) -> Tensor:
    """(N, K, F) without gradients."""
    return model.all_features(_sentences(labels)).unflatten(0, (len(labels), -1))


def _ratings(labels: Sequence[Label], like: Tensor) -> Tensor:
    return like.new_tensor([each.rating for each in labels])


def _loss(model: RewardModel, features: Tensor, labels: Sequence[Label]) -> Tensor:
    return label_loss(model.head(features), _ratings(labels, features))


@torch.no_grad()
def _fit_head(model: RewardModel, train: list[Label], dev: list[Label]) -> float:
    """Solve for the head under each penalty, keep the best on dev, and return its loss there."""
    features, dev_features = (_features(model, each)[..., :LOG_PROB] for each in (train, dev))
    centre, spread = features.mean(dim=(0, 1)), features.std(dim=(0, 1), correction=0) + 1e-3
    standard, ratings = (features - centre) / spread, _ratings(train, features)
    weights, heads = torch.zeros_like(centre, requires_grad=True), []
    for penalty in _PENALTIES:
        solver = torch.optim.LBFGS([weights], max_iter=200, line_search_fn="strong_wolfe")

        def objective(penalty: float = penalty) -> Tensor:
            weights.grad = None
            loss = label_loss(standard @ weights, ratings - ratings.mean())
            loss = loss + penalty * weights[1:].square().sum() + weights[0] ** 2 / len(train)
            loss.backward()
            return loss

        solver.step(objective)
        heads.append((weights / spread, ratings.mean() - centre @ (weights / spread)))
    losses = [label_loss(dev_features @ w + b, _ratings(dev, w)).item() for w, b in heads]
    model.weights[:], model.bias[...] = heads[np.argmin(losses)]
    return min(losses)


def _train(
    model: RewardModel,
    labels: list[Label],
    rng: np.random.Generator,
    *,
    epochs: int,
    lr: float,
    batch_size: int,
) -> Iterator[int]:
    """Train the whole model, with dropout, and yield the number of each pass when it is over."""
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], lr)
    starts = range(0, len(labels), batch_size)
    falling = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, epochs * len(starts))
    mix = _LIKELIHOOD_MIX * (len(labels[0].translations) == 2)
    for epoch in range(1, epochs + 1):
        order = rng.permutation(len(labels))
        model.train()
        for start in starts:
            batch = [labels[row] for row in order[start : start + batch_size]]
            features = model.features(_sentences(batch)).unflatten(0, (len(batch), -1))
            optimizer.zero_grad()
            (_loss(model, features, batch) - mix * features[:, 0, MEAN_LOG_PROB].mean()).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            falling.step()
        model.eval()
        yield epoch
