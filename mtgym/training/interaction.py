"""Acting in an environment step by step, for a problem in which the agent must look first."""

from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor

from mtgym.envs.episodes import Episodes, play
from mtgym.envs.rules import IntArray
from mtgym.errors import require
from mtgym.models import Decoder, Scorer
from mtgym.models.sequences import to_device


class Actor:
    """Chooses the actions of R episodes from what they observe, and keeps their probabilities.

    Args:
        decoder: Says how an observation is read.
        scorer: Scores the actions. It is the decoder, or is built on it.
        temperature: 0 takes the best action.
    """

    def __init__(self, decoder: Decoder, scorer: Scorer, temperature: float) -> None:
        self._decoder, self._scorer, self._temperature = decoder, scorer, temperature
        self._drawn: list[tuple[IntArray, int, Tensor]] = []
        self._written: Tensor

    @torch.no_grad()
    def play(self, envs: VectorEnv, indices: IntArray) -> tuple[Episodes, Tensor, Tensor]:
        """Return the episodes, and (R, T) each action's log-probability and each step's entropy."""
        episodes, device = play(envs, indices, self._choose), self._decoder.device
        drawn = torch.zeros(*episodes.actions.shape, 2, device=device)
        for places, t, values in self._drawn:
            drawn[to_device(places, device), t] = values
        return episodes, *drawn.unbind(dim=-1)  # type: ignore[return-value]

    def _choose(self, places: IntArray, t: int, observations: Any) -> IntArray:
        scores = self._scores(places, t, observations)
        require(
            not scores.isnan().any(),
            "The policy's probabilities are not finite. Training has diverged: lower --lr.",
        )
        if self._temperature == 0:
            chosen = scores.argmax(dim=-1)
        else:
            log_p = (scores / self._temperature).log_softmax(dim=-1)
            chosen = torch.multinomial(p := log_p.exp(), 1)[:, 0]
            taken, entropy = log_p.gather(1, chosen[:, None])[:, 0], torch.special.entr(p).sum(1)
            self._drawn.append((places, t, torch.stack([taken, entropy], dim=1)))
        if self._decoder.remembers:
            self._written = torch.cat([self._written, chosen[:, None]], dim=1)
        return chosen.cpu().numpy()

    def _scores(self, places: IntArray, t: int, observations: Any) -> Tensor:
        """Return (L, V) scores. If the source has changed, decode the prefix again from it."""
        scorer, device, is_same = self._scorer, self._decoder.device, False
        if t == 0 or not self._decoder.remembers:
            self._written = torch.zeros(len(places), 0, dtype=torch.int64, device=device)
        else:
            kept = np.searchsorted(self._places, places)
            is_same, rows = np.array_equal(observations, self._seen[kept]), to_device(kept, device)
            self._written = self._written[rows]
        if is_same:
            state, unread = scorer.select(self._state, rows), [self._written[:, -1]]
        else:
            state = scorer.encode(self._decoder.view(to_device(observations, device)))
            unread = [None, *self._written.T]  # type: ignore[list-item]
        for tokens in unread:
            scores, state = scorer.step(state, tokens)
        self._places: IntArray = places
        self._seen: Any = observations
        self._state: Any = state
        return scores
