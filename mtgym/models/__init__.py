"""Translation models, the tensors that they take and return, and checkpoints.

A `Decoder` is a whole translation model, its encoder included, and serves as the policy. In shapes,
B counts sources, R target sequences, T their padded length, V actions, H hidden units, and N the
distinct (source, prefix) states along the targets.
"""

from mtgym.models.checkpoint import Checkpoint
from mtgym.models.decoder import Decoder, Scorer
from mtgym.models.left_to_right import LeftToRight
from mtgym.models.predictions import Predictions
from mtgym.models.prefix_tree import PrefixTree
from mtgym.models.sequences import Sequences
from mtgym.models.table import TableDecoder
from mtgym.models.transformer import Transformer, TransformerConfig

__all__ = [
    "Checkpoint",
    "Decoder",
    "LeftToRight",
    "Predictions",
    "PrefixTree",
    "Scorer",
    "Sequences",
    "TableDecoder",
    "Transformer",
    "TransformerConfig",
]
