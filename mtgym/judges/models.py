"""Hugging Face models that judge text: sentence encoders, and regression or class heads."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from mtgym.data.tokenizers.huggingface import import_transformers
from mtgym.errors import require, unknown_name
from mtgym.models.checkpoint import checked_device
from mtgym.models.huggingface.loading import SCHEME, resolved_name
from mtgym.models.huggingface.reading import (
    opening,
    read_own_tokenizer,
    read_weights,
    require_model_folder,
)

_BATCH = 64
_USUAL_LIMIT, _NO_LIMIT = 512, 10**9  # a tokenizer that states no limit reports a vast one
_POOLINGS = {"cls": "cls", "cls_token": "cls", "mean": "mean", "mean_tokens": "mean"}
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"Tanh": torch.tanh, "Identity": torch.clone}


class _Judge:
    def __init__(self, kind: str, name: str, device: str, *, unused: tuple[str, ...] = ()) -> None:
        require_model_folder(name)
        self._name, self._device = name, checked_device(device)
        with opening(name):
            kind = getattr(import_transformers(), kind)
            self._model = read_weights(kind, name, unused=unused, dtype=torch.float32)
            self._tokenizer = read_own_tokenizer(name)
        self.config = self._model.to(self._device).eval().config
        if getattr(text := self.config.get_text_config(), "pad_token_id", None) is None:
            text.pad_token_id = -1  # a causal head takes no batch without one; nothing is padded
        self._longest = self._limit(self._tokenizer.model_max_length)

    def _limit(self, stated: int) -> int:
        """The most tokens to read: the stated limit, but no more than the model has positions."""
        positions = getattr(self.config.get_text_config(), "max_position_embeddings", None) or 0
        embeddings = getattr(self._model.base_model, "embeddings", None)
        padding = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
        if padding is not None:  # RoBERTa's family counts positions from there
            positions -= padding + 1
        limits = (limit for limit in (stated, positions) if 0 < limit < _NO_LIMIT)
        return min(limits, default=_USUAL_LIMIT)

    @torch.no_grad()
    def _run(self, rows: Sequence[tuple[str, ...]], read: Callable[[Any], Tensor]) -> Tensor:
        """`read(output)` for each text or pair.

        A batch holds rows of one length. Without padding, no row's value can depend on the others,
        whichever pad token and side the model and its tokenizer name.
        """
        distinct = list(dict.fromkeys(rows))
        columns = map(list, zip(*map(self._readable, distinct), strict=True))
        encoded = self._tokenizer(*columns, truncation=True, max_length=self._longest)
        by_length, values = defaultdict(list), dict[int, Tensor]()
        for place, ids in enumerate(encoded["input_ids"]):
            by_length[len(ids)].append(place)
        for places in by_length.values():
            for start in range(0, len(places), _BATCH):
                batch = places[start : start + _BATCH]
                inputs = {
                    name: torch.tensor([column[place] for place in batch], device=self._device)
                    for name, column in encoded.items()
                }
                values.update(zip(batch, read(self._model(**inputs)), strict=True))
        place_of = {row: place for place, row in enumerate(distinct)}
        return torch.stack([values[place_of[row]] for row in rows]).cpu()

    def _readable(self, row: tuple[str, ...]) -> tuple[str, ...]:
        """Give an empty text one token, if the tokenizer would leave the model nothing to read."""
        tokenizer = self._tokenizer
        if any(map(str.strip, row)) or tokenizer.num_special_tokens_to_add():
            return row
        return (tokenizer.pad_token or tokenizer.eos_token, *row[1:])


class SentenceEncoder(_Judge):
    """Pools as the model's sentence-transformers files say, or else by the mean of the tokens."""

    def __init__(self, name: str, device: str) -> None:
        super().__init__("AutoModel", name, device, unused=("pooler.",))
        self._pooling = "mean"
        self._dense: list[tuple[dict[str, Tensor], Callable[[Tensor], Tensor]]] = []
        with opening(name):
            settings = self._json("sentence_bert_config.json", {})
            self._lowercase = settings.get("do_lower_case", False)
            self._longest = self._limit(settings.get("max_seq_length") or self._longest)
            for module in self._json("modules.json", []):
                self._add(module["type"].rpartition(".")[2], module["path"])

    def embed(self, texts: Sequence[str]) -> Tensor:
        """(N, D) unit vectors."""
        return self._run(
            [(text.lower() if self._lowercase else text,) for text in texts], self._pool
        )

    def _pool(self, output: Any) -> Tensor:
        states = output.last_hidden_state
        vectors = states[:, 0] if self._pooling == "cls" else states.mean(dim=1)
        for weights, activation in self._dense:
            vectors = activation(
                functional.linear(vectors, weights["linear.weight"], weights.get("linear.bias"))
            )
        return functional.normalize(vectors)

    def _add(self, kind: str, folder: str) -> None:
        if kind in ("Transformer", "Normalize"):
            return
        require(
            kind in ("Pooling", "Dense"), f"{self._name} has a {kind} module, which mtgym lacks."
        )
        config = self._json(f"{folder}/config.json", {})
        if kind == "Pooling":
            flags = (key for key, on in config.items() if on is True and "pooling_mode_" in key)
            mode = config.get("pooling_mode") or "+".join(flags).replace("pooling_mode_", "")
            require(mode in _POOLINGS, f"{self._name} pools by {mode}. mtgym has cls and mean.")
            self._pooling = _POOLINGS[mode]
        else:
            file = self._file(f"{folder}/model.safetensors")
            require(file is not None, f"{self._name} lacks {folder}/model.safetensors.")
            weights = safetensors.torch.load_file(str(file), str(self._device))
            activation = _ACTIVATIONS[config["activation_function"].rpartition(".")[2]]
            self._dense.append(({key: each.float() for key, each in weights.items()}, activation))

    def _json(self, file: str, default: Any) -> Any:
        path = self._file(file)
        return default if path is None else json.loads(Path(path).read_bytes())

    def _file(self, file: str) -> str | None:
        find = import_transformers().utils.cached_file
        return find(self._name, file, _raise_exceptions_for_missing_entries=False)


class Head(_Judge):
    """A model for sequence classification. One output is a regression, and is left as it is."""

    def __init__(self, name: str, device: str) -> None:
        super().__init__("AutoModelForSequenceClassification", name, device)

    def column(self, label: str | None) -> int:
        """The output with this name or number. Of one or two outputs, by default the last."""
        names = [name.lower() for _, name in sorted(self.config.id2label.items())]
        if label is None:
            require(
                len(names) <= 2,
                f"{self._name} has the outputs {', '.join(names)}. Choose one with label=NAME.",
            )
            return len(names) - 1
        if label.lower() in names:
            return names.index(label.lower())
        if label.isdecimal() and int(label) < len(names):
            return int(label)
        raise unknown_name(f"label of {self._name}:", label, names)

    def outputs(self, rows: Sequence[tuple[str, ...]]) -> Tensor:
        """(N, L) for N texts or pairs: a regression's values, or the classes' probabilities."""
        logits, problem = self._run(rows, lambda output: output.logits), self.config.problem_type
        if logits.shape[1] == 1 or problem == "regression":
            return logits
        return logits.sigmoid() if problem == "multi_label_classification" else logits.softmax(-1)


def open_judge(kind: type, model: str, device: str) -> Any:
    """Open `hf:NAME`, `NAME` or a folder. A run's reward and its dev metric share one copy."""
    name = resolved_name(model).removeprefix(SCHEME)
    saved = max((path.stat().st_mtime_ns for path in Path(name).glob("*")), default=0)
    return _opened(kind, name, device, saved)


@lru_cache(2)
def _opened(kind: type, name: str, device: str, saved: int) -> Any:
    """`saved` only tells the cache that a folder's model was saved again."""
    return kind(name, device)
