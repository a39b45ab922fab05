"""A network small enough for any agent to train from random weights."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from mtgym.data import Tokenizer
from mtgym.data.window import Window
from mtgym.models.decoder import Decoder
from mtgym.models.prefix_tree import PrefixTree
from mtgym.models.sequences import Sequences

# Adam moves a weight by about the learning rate. These let a Transformer's rates serve here too.
_GAIN, _OUTPUT_GAIN = 20.0, 10.0


@dataclass(frozen=True)
class _State:
    sources: Sequences
    written: Tensor  # (B, t)


class WindowDecoder(Decoder):
    """One hidden layer over what `mtgym.envs.WindowObservation` shows. It starts uniform."""

    kind = "window"

    def __init__(
        self, tokenizer: Tokenizer, radius: int = 1, history: int = 1, width: int = 128
    ) -> None:
        super().__init__(tokenizer)
        self._window, self.hidden_size = Window(tokenizer, radius, history), width
        self.features = nn.Parameter(torch.zeros(self._window.size, width))
        self.output = nn.Linear(width, tokenizer.vocab_size, bias=False)
        nn.init.normal_(self.output.weight, std=width**-0.5 / _OUTPUT_GAIN)
        self.eval()

    def encode(self, sources: Sequences) -> _State:
        return _State(sources, sources.tokens[:, :0])

    def step(self, state: _State, tokens: Tensor | None) -> tuple[Tensor, _State]:
        sources, written = state.sources, state.written
        if tokens is not None:
            written = torch.cat([written, tokens[:, None]], dim=1)
        depth = torch.full_like(sources.lengths, written.shape[1])
        logits, _ = self._read(sources, Sequences(written, depth))
        return logits.log_softmax(dim=-1), _State(sources, written)

    def select(self, state: _State, rows: Tensor) -> _State:
        return _State(state.sources.select(rows), state.written[rows])

    def read_tree(self, state: _State, tree: PrefixTree) -> tuple[Tensor, Tensor]:
        prefixes = Sequences(tree.targets.tokens[tree.row], tree.depth)
        return self._read(state.sources.select(tree.owner), prefixes)

    def describe(self) -> dict[str, Any]:
        window = self._window
        return {"radius": window.radius, "history": window.history, "width": self.hidden_size}

    @classmethod
    def from_description(cls, tokenizer: Tokenizer, description: dict[str, Any]) -> Self:
        return cls(tokenizer, **description)

    def _read(self, sources: Sequences, prefixes: Sequences) -> tuple[Tensor, Tensor]:
        """(N, V) logits and (N, H) hidden states."""
        ids = sources.tokens, sources.lengths[:, None], prefixes.tokens, prefixes.lengths[:, None]
        active = torch.from_numpy(self._window.features(*(each.cpu().numpy() for each in ids)))
        summed = functional.embedding_bag(active.to(self.device), self.features, mode="sum")
        hidden = (_GAIN * summed).tanh()
        return self.output(_OUTPUT_GAIN * hidden) + self.masked_bias, hidden
