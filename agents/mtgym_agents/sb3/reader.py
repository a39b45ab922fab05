"""Running a decoder on Stable-Baselines3's batches of unrelated observations."""

from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor

from mtgym import MtgymError, warn
from mtgym.models import Checkpoint, Decoder, Predictions, PrefixTree, Sequences
from mtgym_agents.sb3.extractor import as_integers, token_box
from mtgym_agents.values import ValueHead

Init = str | Path | Checkpoint


@dataclass(frozen=True, eq=False)
class Reading:
    """R observations, which stand in M distinct states."""

    logits: Tensor
    """(M, V) -inf for masked actions."""
    states: Tensor
    """(R,) each observation's row in `logits`."""
    predictions: Predictions
    """Along the whole of each prefix."""

    def values(self, head: ValueHead) -> Tensor:
        """(R, 1)."""
        return head(self.predictions).gather(1, self.predictions.targets.lengths[:, None] - 1)


class DecoderReader(BaseFeaturesExtractor):
    """A batch encodes each distinct source once, and decodes each distinct prefix once."""

    def __init__(self, observation_space: spaces.Space, decoder: Decoder) -> None:
        super().__init__(observation_space, decoder.hidden_size)
        tokenizer = decoder.tokenizer
        wanted = tokenizer.source_vocab_size, tokenizer.vocab_size
        found = tuple(
            int(token_box(observation_space, key).high.max()) + 1 for key in ("source", "prefix")
        )
        if found != wanted:
            raise MtgymError(
                f"The environment has {found} source and target tokens, and the decoder {wanted}. "
                "Make the environment with tokenizer=checkpoint.decoder.tokenizer."
            )
        self.decoder = decoder.eval()
        self._encoded: tuple[Any, Any] | None = None

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, since dropout in SB3's updates would move PPO's ratio."""
        if self.decoder.training:  # DQN asks at every step, and a walk through the layers is slow
            self.decoder.eval()
        return self

    def forward(self, observation: dict[str, Tensor], *, acting: bool = False) -> Reading:
        """Run the decoder. With `acting` and no gradients, reuse the last call's encoding."""
        observation = as_integers(observation)
        sources, owners = distinct_sources(observation)
        prefixes = observation["prefix"]
        # A prefix that fills its row has ended. DQN reads it but multiplies the result by 0.
        lengths = observation["prefix_length"][:, 0].clamp(max=prefixes.shape[1] - 1)
        written = _zero_padded(prefixes[:, : int(lengths.max()) + 1], lengths)
        # The state after a prefix is the one from which a further token is chosen.
        tree = PrefixTree(Sequences(written, lengths + 1), owners, len(sources))
        encoded = self._encode(sources, keep=acting and not torch.is_grad_enabled())
        predictions = Predictions(tree, *self.decoder.read_tree(encoded, tree))

        nodes, states = tree.node.gather(1, lengths[:, None])[:, 0].unique(return_inverse=True)
        logits = predictions.logits
        if len(nodes) < len(tree):
            logits = logits.index_select(0, nodes)
        return Reading(logits, states, predictions)

    def _encode(self, sources: Sequences, *, keep: bool) -> Any:
        if not keep:  # an optimiser step may follow, and a fused one leaves no trace in `_version`
            self._encoded = None
            return self.decoder.encode(sources)
        weights = [(each.data_ptr(), each._version) for each in self.decoder.parameters()]
        key = sources.tolist(), weights
        if self._encoded is None or self._encoded[0] != key:
            self._encoded = key, self.decoder.encode(sources)
        return self._encoded[1]


def load_init(init: Init, *, in_place: bool) -> Checkpoint:
    """Load the warm start, without its training state or tuned feature weights."""
    if not isinstance(init, Init):
        raise MtgymError(
            f"init takes a run or a Checkpoint, got a {type(init).__name__}. "
            "Wrap a decoder as Checkpoint(decoder, task, pair)."
        )
    checkpoint = init if isinstance(init, Checkpoint) else Checkpoint.load(init)
    if checkpoint.log_linear is not None:
        warn("Starting from the decoder alone, without its tuned feature weights.")
    # A caller who keeps the warm start to compare with must not find it trained.
    decoder = checkpoint.decoder if in_place else deepcopy(checkpoint.decoder)
    return replace(checkpoint, decoder=decoder, training=None, log_linear=None, beam=None)


def distinct_sources(observation: dict[str, Tensor]) -> tuple[Sequences, Tensor]:
    """The B distinct sources, and (R,) which of them each observation has."""
    lengths = observation["source_length"]
    tokens = _zero_padded(observation["source"][:, : int(lengths.max())], lengths[:, 0])
    rows = torch.cat([lengths, tokens], dim=1).cpu().numpy()
    distinct, owners = (
        torch.from_numpy(each).to(tokens.device)
        for each in np.unique(rows, axis=0, return_inverse=True)  # torch's is far slower
    )
    return Sequences(distinct[:, 1:].contiguous(), distinct[:, 0].contiguous()), owners.flatten()


def _zero_padded(tokens: Tensor, lengths: Tensor) -> Tensor:
    """Replace the environment's padding with the 0 that `Sequences` expects."""
    return tokens * Sequences(tokens, lengths).mask
