"""A weighted sum of features (Och and Ney, 2002) that any search can use in a decoder's place."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from mtgym.data import Dataset
from mtgym.errors import require, unless_damaged
from mtgym.models import Decoder, Scorer, Sequences
from mtgym.models.checkpoint import pack_decoder, unpack_decoder
from mtgym.search.log_linear.features import FeatureFunction, FunctionFeature, length, repetition
from mtgym.search.log_linear.lexicon import BackwardLexical, ForwardLexical, Lexicon
from mtgym.search.log_linear.ngram_model import Trigrams

LOG_PROB = "LogProb"


class LogLinear:
    """A `Scorer` that is a weighted sum of features (Och and Ney, 2002).

        score(x, y) = Σᵢ wᵢ · fᵢ(x, y)

    Each feature adds up token by token, so any search can use this in a decoder's place. The
    built-in features are `LogProb` (the decoder's), `Length`, `LexForward` and `LexBackward` (word
    translation scores), `Ngram` (a trigram language model) and `Repetition`.

    Create one with `estimate`. At first `LogProb` has the weight 1, and all others 0.

    Args:
        decoder: The model behind `LogProb`.
        models: The feature models, as `describe` returns them.
        own_features: Your own feature functions by name, as from `load_features`.
    """

    def __init__(
        self,
        decoder: Decoder,
        models: dict[str, Any],
        own_features: Mapping[str, FeatureFunction],
    ) -> None:
        self.tokenizer = tokenizer = decoder.tokenizer
        """The decoder's tokenizer."""
        self._masked_bias, self._models = decoder.masked_bias, models
        lexicon, trigrams = (
            {name: table.to(decoder.device) for name, table in models[part].items()}
            for part in ("lexicon", "trigrams")
        )
        self._features: dict[str, Scorer] = {
            LOG_PROB: decoder,
            "Length": FunctionFeature(length, tokenizer),
            "LexForward": ForwardLexical(Lexicon(**lexicon), tokenizer),
            "LexBackward": BackwardLexical(Lexicon(**lexicon), tokenizer),
            "Ngram": FunctionFeature(Trigrams(**trigrams).feature, tokenizer),
            "Repetition": FunctionFeature(repetition, tokenizer),
        }
        for number, packed in enumerate(models["decoders"], 1):
            further = unpack_decoder(packed, tokenizer).to(decoder.device)
            self._features[f"Decoder{number}"] = further
        for name in models["own_features"]:
            require(name not in self._features, f"{name} is a built-in feature. Rename yours.")
            self._features[name] = FunctionFeature(own_features[name], tokenizer)
        self.weights = {name: float(name == LOG_PROB) for name in self._features}
        """The weight of each of the F features, by name."""

    @classmethod
    def estimate(
        cls,
        decoder: Decoder,
        dataset: Dataset,
        *,
        decoders: Sequence[Decoder] = (),
        own_features: Mapping[str, FeatureFunction] | None = None,
    ) -> "LogLinear":
        """Create an untuned scorer, with lexical and n-gram models learned from a dataset.

        Args:
            decoder: The model behind `LogProb`.
            dataset: The sources and references to learn from.
            decoders: Further models with the same tokenizer. Their log-probabilities become the
                features `Decoder1`, `Decoder2` and so on.
            own_features: Your own feature functions by name, as from `load_features`.
        """
        tokenizer, own_features = decoder.tokenizer, own_features or {}
        require(
            all(each.tokenizer.to_bytes() == tokenizer.to_bytes() for each in decoders),
            "A further decoder must have the same tokenizer as the model that is tuned.",
        )
        pairs = [
            (dataset.source_ids[index], tokenizer.encode(reference))
            for index in dataset.drawable.tolist()
            for reference in dataset.corpus.references[index]
        ]
        models = {
            "lexicon": vars(Lexicon.estimate(pairs, tokenizer)),
            "trigrams": vars(Trigrams.estimate([target for _, target in pairs], tokenizer)),
            "decoders": [pack_decoder(each) for each in decoders],
            "own_features": list(own_features),
        }
        return cls(decoder, models, own_features)

    def describe(self) -> dict[str, Any]:
        """Return the weights and feature models as plain data, for `Checkpoint.log_linear`.

        Of your own features, only the names are included.
        """
        return {**self._models, "weights": dict(self.weights)}

    @classmethod
    def from_description(
        cls,
        decoder: Decoder,
        description: dict[str, Any],
        own_features: Mapping[str, FeatureFunction],
    ) -> "LogLinear":
        """Rebuild a scorer from `describe`. `own_features` must hold each function it names."""
        for name in description.get("own_features", ()):
            require(
                name in own_features,
                f"The run was tuned with a feature of its own, and a checkpoint holds no code. "
                f"Hand it over with --feature FILE.py:{name}.",
            )
        with unless_damaged("The run's set of tuned weights"):
            untuned = cls(decoder, description, own_features)
            return untuned.with_weights(description["weights"][name] for name in untuned.weights)

    def with_weights(self, weights: Iterable[float]) -> "LogLinear":
        """Return a copy with these weights, given in the order of `self.weights`."""
        values = [float(weight) for weight in weights]
        require(
            len(values) == len(self.weights) and any(values) and all(map(math.isfinite, values)),
            f"Give {len(self.weights)} finite weights that are not all 0, got {values}.",
        )
        other = copy.copy(self)
        other.weights = dict(zip(self.weights, values, strict=True))
        return other

    def encode(self, sources: Sequences) -> dict[str, Any]:
        """Return the state before the first token. Features of weight 0 are not computed."""
        features = self._features
        return {name: features[name].encode(sources) for name in features if self.weights[name]}

    def step(self, state: dict[str, Any], tokens: Tensor | None) -> tuple[Tensor, dict[str, Any]]:
        """Return (B, V) weighted feature sums and the new state, as in `Scorer.step`."""
        scores, after = self._masked_bias, {}
        for name, before in state.items():
            values, after[name] = self._features[name].step(before, tokens)
            add = scores.add if scores is self._masked_bias else scores.add_
            scores = add(values, alpha=self.weights[name])
        # Under a negative weight, a decoder's -inf has become +inf or NaN.
        return scores.nan_to_num_(-torch.inf, -torch.inf, -torch.inf), after

    def select(self, state: dict[str, Any], rows: Tensor) -> dict[str, Any]:
        """Return the state of the rows with these indices, which may repeat."""
        return {name: self._features[name].select(each, rows) for name, each in state.items()}

    @torch.no_grad()
    def totals(self, sources: Sequences, targets: Sequences, owners: Tensor) -> Tensor:
        """Return (R, F) the unweighted feature values of R hypotheses, in the order of `weights`.

        Args:
            sources: B source sentences.
            targets: R hypotheses, finished or not.
            owners: (R,) the row in `sources` of each hypothesis.
        """
        features, size = list(self._features.values()), self.tokenizer.vocab_size
        totals = torch.zeros(len(targets), len(features), device=owners.device)
        states = [feature.encode(sources) for feature in features]
        live = torch.arange(len(targets), device=owners.device)
        shared, tokens = owners, torch.zeros_like(owners)
        for t in range(targets.tokens.shape[1]):
            # Hypotheses with the same source and prefix share a row of the state.
            going = targets.lengths[live] > t
            if not going.any():
                break
            branches, shared = (shared * size + tokens)[going].unique(return_inverse=True)
            parents, last = branches // size, branches % size if t else None
            live = live[going]
            tokens = targets.tokens[live, t]
            for i, feature in enumerate(features):
                values, states[i] = feature.step(feature.select(states[i], parents), last)
                totals[live, i] += values[shared, tokens]
        return totals
