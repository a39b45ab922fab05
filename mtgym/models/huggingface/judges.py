"""Hugging Face models that judge text: sentence encoders, and regression or class heads."""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from mtgym.data.huggingface import import_transformers, read_tokenizer
from mtgym.errors import require, unknown_name
from mtgym.models.checkpoint import checked_device
from mtgym.models.huggingface.reading import opening, read_weights, require_model_folder

_CPU_BATCH, _GPU_BATCH = 16, 128  # on the CPU, padding costs more than further calls do
_POOLINGS = {"cls": "cls", "cls_token": "cls", "mean": "mean", "mean_tokens": "mean"}
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"Tanh": torch.tanh, "Identity": torch.clone}


class _Judge:
    def __init__(self, kind: str, name: str, device: str, *, unused: tuple[str, ...] = ()) -> None:
        require_model_folder(name)
        self._name, self._device = name, checked_device(device)
        with opening(name):
            kind = getattr(import_transformers(), kind)
            self._model = read_weights(kind, name, unused=unused, dtype=torch.float32)
            self._tokenizer = tokenizer = read_tokenizer(name)
        words = len(tokenizer) - len(tokenizer.all_special_ids)
        require(words > 1, f"{name} has no tokenizer. Save the model's into the same folder.")
        self.config = config = self._model.to(self._device).eval().config
        if tokenizer.pad_token is None:  # as in heads on a causal model
            tokenizer.pad_token = tokenizer.eos_token
        if getattr(config, "pad_token_id", None) is None:
            config.pad_token_id = tokenizer.pad_token_id
        positions = getattr(config, "max_position_embeddings", None) or 512
        self._longest = min(tokenizer.model_max_length, positions)

    @torch.no_grad()
    def _run(
        self, rows: Sequence[tuple[str, ...]], read: Callable[[Any, Tensor], Tensor]
    ) -> Tensor:
        """`read(output, mask)` for each text or pair, in batches of similar length."""
        order = sorted(dict.fromkeys(rows), key=lambda row: sum(map(len, row)))
        results, size = [], _CPU_BATCH if self._device.type == "cpu" else _GPU_BATCH
        for start in range(0, len(order), size):
            columns = map(list, zip(*map(self._readable, order[start : start + size]), strict=True))
            inputs = self._tokenizer(
                *columns,
                padding=True,
                padding_side="right",
                truncation=True,
                max_length=self._longest,
                return_tensors="pt",
            ).to(self._device)
            results.append(read(self._model(**inputs), inputs["attention_mask"]))
        places = {row: place for place, row in enumerate(order)}
        return torch.cat(results).cpu()[[places[row] for row in rows]]

    def _readable(self, row: tuple[str, ...]) -> tuple[str, ...]:
        """A tokenizer that adds no token would leave the model nothing to read of an empty text."""
        if any(row) or self._tokenizer.num_special_tokens_to_add():
            return row
        return (self._tokenizer.pad_token, *row[1:])


class SentenceEncoder(_Judge):
    """Pools as the model's sentence-transformers files say, or else by the mean of the tokens."""

    def __init__(self, name: str, device: str) -> None:
        super().__init__("AutoModel", name, device, unused=("pooler.",))
        self._pooling = "mean"
        self._dense: list[tuple[dict[str, Tensor], Callable[[Tensor], Tensor]]] = []
        with opening(name):
            limit = self._json("sentence_bert_config.json", {}).get("max_seq_length")
            self._longest = min(self._longest, limit or self._longest)
            for module in self._json("modules.json", []):
                self._add(module["type"].rpartition(".")[2], module["path"])

    def embed(self, texts: Sequence[str]) -> Tensor:
        """(N, D) unit vectors."""
        return self._run([(text,) for text in texts], self._pool)

    def _pool(self, output: Any, mask: Tensor) -> Tensor:
        states = output.last_hidden_state
        if self._pooling == "cls":
            vectors = states[:, 0]
        else:
            vectors = (states * mask[..., None]).sum(dim=1) / mask.sum(1, keepdim=True).clamp(min=1)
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
        logits, problem = self._run(rows, lambda output, _: output.logits), self.config.problem_type
        if logits.shape[1] == 1 or problem == "regression":
            return logits
        return logits.sigmoid() if problem == "multi_label_classification" else logits.softmax(-1)


@lru_cache(2)  # a run's reward and its dev metric share one copy
def open_judge(kind: type, name: str, device: str) -> Any:
    return kind(name, device)
