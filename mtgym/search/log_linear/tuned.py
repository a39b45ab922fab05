"""What decoding asks of a checkpoint, answered alike whether or not it has tuned weights."""

from collections.abc import Sequence

from torch import Tensor

from mtgym.errors import require
from mtgym.models import Checkpoint, Decoder, Scorer, Sequences
from mtgym.search.log_linear.features import load_features
from mtgym.search.log_linear.scorer import LOG_PROB, LogLinear


def scorer_of(checkpoint: Checkpoint) -> Decoder | LogLinear:
    """What a search scores with: the tuned features, or else the decoder."""
    decoder, tuned = checkpoint.decoder, checkpoint.log_linear
    return LogLinear.from_description(decoder, tuned, checkpoint.own_features) if tuned else decoder


def hand_over_features(checkpoint: Checkpoint, references: Sequence[str]) -> None:
    """Give a checkpoint the code of the user's features, each as `FILE.py:FUNCTION`."""
    checkpoint.own_features = load_features(references)
    wanted = (checkpoint.log_linear or {}).get("own_features", ())
    if all(name in checkpoint.own_features for name in wanted):  # or `scorer_of` names the lack
        for name in checkpoint.own_features:
            require(name in wanted, f"The run was not tuned with the feature {name}.")


def feature_names(scorer: Scorer) -> list[str]:
    return list(scorer.weights) if isinstance(scorer, LogLinear) else [LOG_PROB]


def feature_values(
    scorer: Scorer, sources: Sequences, targets: Sequences, owners: Tensor, scores: Tensor
) -> Tensor:
    """(R, F) the features of R hypotheses. A decoder's only feature is its score."""
    if isinstance(scorer, LogLinear):
        return scorer.totals(sources, targets, owners)
    return scores[:, None]


def log_prob_weight(scorer: Scorer) -> float:
    """The scale of a scorer's scores, which tuning leaves open: 1 for a decoder."""
    weight = scorer.weights[LOG_PROB] if isinstance(scorer, LogLinear) else 1.0
    return weight if weight > 0 else 1.0
