"""Policies that collect with the decoder's cache, which needs the rows of a `BatchVecEnv`."""

from typing import Any

import torch
from torch import Tensor

from mtgym.models import Decoder
from mtgym_agents.sb3.actor_critic import DecoderPolicy, draw
from mtgym_agents.sb3.q_policy import DecoderQPolicy, choose
from mtgym_agents.sb3.reader import distinct_sources


class Lockstep:
    """Follows rows that start together and then grow together. It serves one set of weights."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._seen: dict[str, Tensor] = {}

    @torch.no_grad()
    def step(self, observation: Any) -> tuple[Tensor, Tensor]:
        """(M, V) log-probabilities, and (R,) each row's state, which is any for an idle row."""
        decoder, size = self._decoder, self._decoder.tokenizer.vocab_size
        prefixes, lengths = observation["prefix"], observation["prefix_length"][:, 0]
        going, depth = lengths > 0, int(lengths.max())
        if not self._continues(observation, going, depth):
            sources, self._states = distinct_sources(observation)
            self._log_probs, self._cache = decoder.step(decoder.encode(sources), None)
            self._depth = 0
        for last in prefixes[:, self._depth : depth].T:  # several, after steps that DQN's ε took
            branches, states = (self._states * size + last)[going].unique(return_inverse=True)
            parents = decoder.select(self._cache, branches // size)
            self._log_probs, self._cache = decoder.step(parents, branches % size)
            self._states = torch.zeros_like(lengths).masked_scatter(going, states)
        self._seen, self._depth = observation, depth
        return self._log_probs, self._states

    def _continues(self, observation: Any, going: Tensor, depth: int) -> bool:
        """Whether the cache holds a state on the way to each of these."""
        seen = self._seen
        if not seen or depth < self._depth:
            return False
        return (
            all(torch.equal(seen[key], observation[key]) for key in ("source", "source_length"))
            and bool((seen["prefix_length"][going] == self._depth).all())
            and torch.equal(*(each["prefix"][going, : self._depth] for each in (seen, observation)))
        )


class LockstepPolicy(DecoderPolicy):
    """A cached step gives no hidden state, so `BatchRolloutBuffer` fills the values in later."""

    _trains_in_place = True

    def set_training_mode(self, mode: bool) -> None:
        """SB3 calls this before it collects, and before it changes the weights."""
        super().set_training_mode(mode)
        self._lockstep = Lockstep(self.checkpoint.decoder)

    def forward(
        self, obs: Any, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        scores, states = self._lockstep.step(obs)
        log_p = (scores / self.temperature).log_softmax(dim=-1)
        actions = draw(log_p.softmax(dim=-1), states)
        return actions, log_p.new_zeros(len(actions), 1), log_p[states, actions]


class LockstepQPolicy(DecoderQPolicy):
    _trains_in_place = True
    _lockstep: Lockstep | None = None

    def set_training_mode(self, mode: bool) -> None:
        super().set_training_mode(mode)
        if mode:  # the weights are about to change
            self._lockstep = None

    def _predict(self, obs: Any, deterministic: bool = True) -> Tensor:
        self._lockstep = self._lockstep or Lockstep(self.checkpoint.decoder)
        temperature = 0.0 if deterministic else self.temperature
        return choose(*self._lockstep.step(obs), temperature)
