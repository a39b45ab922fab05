"""The decoder protocol, its implementations, and checkpoints."""

from mtgym.models.checkpoint import Checkpoint
from mtgym.models.decoder import Decoder, Scorer
from mtgym.models.predictions import Predictions
from mtgym.models.prefix_tree import PrefixTree
from mtgym.models.sequences import Sequences
from mtgym.models.table import TableDecoder
from mtgym.models.transformer import Transformer, TransformerConfig

__all__ = [
    "Checkpoint",
    "Decoder",
    "Predictions",
    "PrefixTree",
    "Scorer",
    "Sequences",
    "TableDecoder",
    "Transformer",
    "TransformerConfig",
]
