"""The part of a critic that reads the reference."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mtgym.models import PrefixTree, Sequences

_ORDERS = 3
_WIDTH = 32


def alignment_features(tree: PrefixTree, references: Sequences) -> Tensor:
    """(N, J, F) how each of N prefixes stands to each of the J tokens of its reference.

    The features are, for n from 1 to 3, whether the prefix ends with the n tokens before token j;
    whether the prefix holds token j less often than the reference up to j does; whether j is the
    last token; and how far ahead j and the reference's end lie.
    """
    wanted, lengths = references.tokens[tree.owner], references.lengths[tree.owner, None]
    depth, written = tree.depth[:, None], tree.targets.tokens[tree.row]
    steps, places = (torch.arange(x.shape[1], device=depth.device) for x in (written, wanted))

    # −1 stands before both sentences, so that their beginnings match each other.
    before, latest = (functional.pad(x, (_ORDERS, 0), value=-1) for x in (wanted, written))
    agree = [
        before[:, places + _ORDERS - n] == latest.gather(1, depth + _ORDERS - n)
        for n in range(1, _ORDERS + 1)
    ]
    continues = torch.stack(agree).cumprod(dim=0)
    used = ((wanted[..., None] == written[:, None]) & (steps < depth)[:, None]).sum(dim=-1)
    needed = (wanted[..., None] == wanted[:, None]).tril().sum(dim=-1)
    ahead, remaining = ((places - depth) / 4).tanh(), ((lengths - depth) / 4).tanh()
    features = (*continues, used < needed, places == lengths - 1, ahead, remaining.expand_as(ahead))
    return torch.stack([feature.float() for feature in features], dim=-1)


class ReferenceReader(nn.Module):
    """Each reference token adds to V(h), and to Q(h, a) for its own word. Both start at 0."""

    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self._vocab_size = vocab_size
        output = nn.Linear(_WIDTH, 2)
        nn.init.zeros_(output.weight)
        nn.init.zeros_(output.bias)
        self.layers = nn.Sequential(nn.Linear(_ORDERS + 4, _WIDTH), nn.ReLU(), output)

    def forward(self, tree: PrefixTree, references: Sequences) -> tuple[Tensor, Tensor]:
        """(N,) for the state and (N, V) for its actions, given one reference for each source."""
        real = references.mask[tree.owner]
        outputs = self.layers(alignment_features(tree, references)) * real[..., None]
        for_state, for_words = outputs.unbind(dim=-1)
        per_action = for_words.new_zeros(len(tree), self._vocab_size)
        return (
            for_state.sum(dim=1) / real.sum(dim=1),
            per_action.scatter_add(1, references.tokens[tree.owner], for_words),
        )
