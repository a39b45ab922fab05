"""A translation model that scores translations, and the metrics `learned` and `log-prob`."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mtgym.errors import require, unless_damaged
from mtgym.files import check_format
from mtgym.metrics.base import FloatArray, References, Texts
from mtgym.metrics.mean import MeanMetric
from mtgym.models import Checkpoint, Sequences

FORMAT_VERSION = 1
DESCRIPTION, _WEIGHTS = "reward.json", "model.safetensors"
LOG_PROB, MEAN_LOG_PROB = -1, 0  # columns of the features, around the mean hidden state
_LEAST_LOG_PROB = -30.0  # for a token that the model cannot write
_BATCH = 128


class RewardModel(nn.Module):
    """r(x, y) = b + w · the mean over y's tokens of [log p(yₜ | hₜ), the hidden state].

    The head sees no sum and no length: with them it learns to reward short translations.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.checkpoint, self.decoder = checkpoint, checkpoint.decoder
        size, device = 1 + self.decoder.hidden_size, self.decoder.device
        self.weights = nn.Parameter(torch.zeros(size, device=device))
        self.bias = nn.Parameter(torch.zeros((), device=device))

    def head(self, features: Tensor) -> Tensor:
        """(..., F) features to (...) rewards."""
        return features[..., :LOG_PROB] @ self.weights + self.bias

    def features(self, sentences: Sequence[tuple[str, str]]) -> Tensor:
        """(N, F) for N pairs of a source and a translation."""
        tokenizer, device, rows = self.decoder.tokenizer, self.decoder.device, dict[str, int]()
        owners = [rows.setdefault(source, len(rows)) for source, _ in sentences]
        targets = [[*tokenizer.encode(text), tokenizer.eos_id] for _, text in sentences]
        predictions = self.decoder.score(
            Sequences.from_lists(list(map(tokenizer.encode_source, rows)), device),
            Sequences.from_lists(targets, device),
            torch.tensor(owners, device=device),
        )
        length = predictions.targets.lengths[:, None]
        log_prob = predictions.log_probs.clamp(min=_LEAST_LOG_PROB).sum(dim=1, keepdim=True)
        hidden = predictions.spread(predictions.hidden).sum(dim=1)
        return torch.cat([log_prob / length, hidden / length, log_prob], dim=1)

    @torch.no_grad()
    def all_features(self, sentences: Sequence[tuple[str, str]]) -> Tensor:
        """`features` for any number of pairs, without gradients."""
        distinct = sorted(set(sentences), key=lambda each: (len(each[0]), each))
        batches = (distinct[start : start + _BATCH] for start in range(0, len(distinct), _BATCH))
        row_of = {sentence: row for row, sentence in enumerate(distinct)}
        return torch.cat(list(map(self.features, batches)))[[row_of[each] for each in sentences]]

    def save(self, folder: Path, fitted: dict[str, Any]) -> None:
        """Write into an existing folder. `fitted` records how it was made, and how well it did."""
        self.checkpoint.save(folder / _WEIGHTS)
        head = {"bias": self.bias.item(), "weights": self.weights.tolist()}
        text = json.dumps({"format": FORMAT_VERSION, "fitted": fitted, **head}, indent=1)
        (folder / DESCRIPTION).write_text(text + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: str | Path, device: str = "cpu") -> "RewardModel":
        path = Path(folder).expanduser() / DESCRIPTION
        require(path.is_file(), f"{folder} holds no reward model. `mtgym fit-reward` makes one.")
        with unless_damaged(path):
            saved = json.loads(path.read_bytes())
            check_format(path, saved["format"], FORMAT_VERSION)
            model = cls(Checkpoint.load(path.with_name(_WEIGHTS), device=device))
            model.weights.data[:] = torch.tensor(saved["weights"]).view_as(model.weights)
            model.bias.data.fill_(saved["bias"])
        return model


class _ModelMetric(MeanMetric):
    def __init__(self, model: RewardModel, read: Callable[[Tensor], Tensor]) -> None:
        super().__init__(self._rewards)
        self._model, self._read = model.requires_grad_(False), read
        self.trained_on = model.checkpoint.history

    def _rewards(self, sources: Texts, hypotheses: Texts, references: References) -> FloatArray:
        require(None not in sources, "It needs each sentence's source.")
        features = self._model.all_features(list(zip(sources, hypotheses, strict=True)))
        return self._read(features).double().cpu().numpy()


class Learned(_ModelMetric):
    """The reward that `mtgym fit-reward` saved in a folder. It reads no reference."""

    def __init__(self, folder: str, /, *, device: str = "cpu") -> None:
        model = RewardModel.load(folder, device)
        super().__init__(model, model.head)


class LogProb(_ModelMetric):
    """A run's log p(translation | source): the control that a learned reward must beat."""

    def __init__(self, run: str, /, *, per_token: bool = False, device: str = "cpu") -> None:
        column = MEAN_LOG_PROB if per_token else LOG_PROB
        super().__init__(RewardModel(Checkpoint.load(run, device=device)), lambda f: f[:, column])
