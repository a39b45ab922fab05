"""The policy for a problem with a flat observation and a few actions."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from mtgym.data import Tokenizer
from mtgym.errors import MtgymError
from mtgym.models.decoder import Decoder
from mtgym.models.prefix_tree import PrefixTree
from mtgym.models.sequences import Sequences

# Adam moves a weight by about the learning rate. These let a Transformer's rates serve here too.
# A middle layer that learns as fast as the others makes the policy ignore its input early on.
_GAINS = 40.0, 1.0, 10.0
_INITIAL_SCALES = 2.0, 1.0, 0.0


class ObservationPolicy(Decoder):
    """Two hidden layers on the environment's observation, with no memory. It starts uniform.

    Its "tokens" are the environment's actions, and the tokenizer serves only the run's dataset.
    """

    kind = "observation"
    remembers = False

    def __init__(self, tokenizer: Tokenizer, features: int, actions: int, width: int = 64) -> None:
        super().__init__(tokenizer)
        self._shape = {"features": features, "actions": actions, "width": width}
        self.masked_bias, self.hidden_size = torch.zeros(actions), width + features
        sizes = (features, width), (width, width), (width, actions)
        layers = [nn.Linear(*size) for size in sizes]
        self.layers = nn.ModuleList(layers)
        for layer, scale, gain in zip(layers, _INITIAL_SCALES, _GAINS, strict=True):
            nn.init.orthogonal_(layer.weight, scale / gain)
            nn.init.zeros_(layer.bias)
        self.eval()

    def view(self, observations: Tensor) -> Sequences:
        ones = torch.ones(len(observations), dtype=torch.int64, device=self.device)
        return Sequences(ones[:, None], ones, observations[:, None])

    def encode(self, sources: Sequences) -> Tensor:
        if sources.observed is None:
            raise MtgymError(
                "This policy acts on an environment's observations, and cannot read a source. "
                "It plays through `mtgym evaluate`, and in a method through context.rollout."
            )
        return sources.observed[:, 0]

    def step(self, state: Tensor, tokens: Tensor | None) -> tuple[Tensor, Tensor]:
        return self._read(state)[0].log_softmax(dim=-1), state

    def select(self, state: Tensor, rows: Tensor) -> Tensor:
        return state[rows]

    def read_tree(self, state: Tensor, tree: PrefixTree) -> tuple[Tensor, Tensor]:
        return self._read(state[tree.owner])

    def describe(self) -> dict[str, Any]:
        return dict(self._shape)

    @classmethod
    def from_description(cls, tokenizer: Tokenizer, description: dict[str, Any]) -> Self:
        return cls(tokenizer, **description)

    def _read_observed(self, targets: Sequences, observed: Tensor) -> tuple[Tensor, Tensor]:
        return self._read(observed)

    def _read(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """(N, V) logits, and (N, H) the last hidden layer beside the input, for a value head."""
        # Nearly the identity around 0, so that only large, unscaled features are squashed.
        hidden = inputs = observations.float().asinh()
        for layer, gain in zip(self.layers, _GAINS[:-1], strict=False):
            hidden = (gain * layer(hidden)).tanh()
        return _GAINS[-1] * self.layers[-1](hidden), torch.cat([hidden, inputs], dim=1)
