"""A Transformer that can translate a source of which it has read only the beginning."""

import zlib
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from mtgym.data import Tokenizer
from mtgym.errors import require
from mtgym.models.predictions import Predictions
from mtgym.models.prefix_tree import PrefixTree
from mtgym.models.sequences import Sequences
from mtgym.models.transformer import Transformer, TransformerConfig

_ONE_RESERVED_IN = 5


class LeftToRight(Transformer):
    """A Transformer for simultaneous translation, whose encoder looks only left.

    It is trained under a random schedule of reads for each sentence, so one model serves every
    policy (Elbayad et al., 2020). It also predicts its own regret: how much less likely than the
    best token its present choice will seem, after one more source token and after all of them.

    It never learns from the fifth of all sources that it `reserves`. A model is too sure of the
    sentences that it was trained on, so agents need others.
    """

    kind = "left-to-right"
    looks_left_only = True

    def __init__(self, tokenizer: Tokenizer, config: TransformerConfig | None = None) -> None:
        super().__init__(tokenizer, config)
        width = self.hidden_size
        self._regret = nn.Sequential(nn.Linear(2 * width + 2, 64), nn.ReLU(), nn.Linear(64, 2))
        self.eval()

    @staticmethod
    def reserves(source_ids: Sequence[int]) -> bool:
        """Whether this source is kept for agents. Only its tokens decide, not its place."""
        return zlib.crc32(" ".join(map(str, source_ids)).encode()) % _ONE_RESERVED_IN == 0

    def score(
        self, sources: Sequences, targets: Sequences, owners: Tensor | None = None
    ) -> Predictions:
        require(
            not torch.is_grad_enabled(),
            "A left-to-right model keeps a fifth of the sources for the agents of "
            "mtgym/Simultaneous-v0, so only mle can train it.",
        )
        return super().score(sources, targets, owners)

    def score_while_reading(
        self, sources: Sequences, targets: Sequences
    ) -> tuple[Predictions, Tensor]:
        """Return the predictions under random schedules, with dropout, and the regrets' loss.

        Args:
            sources: B sources, of which it reserves none.
            targets: B · K rows, with the K of each source together.
        """
        owners = torch.arange(len(sources), device=self.device)
        tree = PrefixTree(
            targets, owners.repeat_interleave(len(targets) // len(sources)), len(sources)
        )
        seen = _random_schedules(sources.lengths, targets.tokens.shape[1])[tree.owner, tree.depth]
        self.train()
        try:
            state = self.encode(sources)
            hidden = self._read_hidden(state, tree, seen)
        finally:
            self.eval()
        logits = self._logits(hidden)
        with torch.no_grad():
            best, choices = logits.softmax(dim=-1).topk(2)
            regrets = []
            for later in (seen + 1, None):
                p = self._logits(self._read_hidden(state, tree, later)).softmax(dim=-1)
                regrets.append(1 - p.gather(1, choices[:, :1])[:, 0] / p.amax(dim=-1))
        loss = functional.binary_cross_entropy_with_logits(
            self.regret_logits(hidden, choices[:, 0], best),
            torch.stack(regrets, dim=1),
            reduction="sum",
        )
        return Predictions(tree, logits, hidden), loss / len(targets)

    def regret_logits(self, hidden: Tensor, choices: Tensor, best: Tensor) -> Tensor:
        """Return (N, 2) logits of 1 − p'(choice) / max p', for p' after one more token and all.

        Args:
            hidden: (N, H) the decoder's states.
            choices: (N,) the likeliest token in each.
            best: (N, 2) the two highest probabilities.
        """
        chosen = self.target_embedding(choices).detach() * self.hidden_size**0.5
        return self._regret(torch.cat([hidden, chosen, 4 * best], dim=1))


def _random_schedules(source_lengths: Tensor, steps: int) -> Tensor:
    """(B, T) the source tokens read before each target token: wait-k, or a walk around it."""
    count, device = len(source_lengths), source_lengths.device
    first = 1 + ((source_lengths + 1) * torch.rand(count, device=device) ** 1.5).long()
    wanders = torch.rand(count, 1, device=device) < 0.5
    reads = torch.where(wanders, torch.randint(2, (2, count, steps), device=device).sum(dim=0), 1)
    return first[:, None] + reads.cumsum(dim=1) - reads
