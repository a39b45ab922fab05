"""The metrics `similarity` and `scorer`."""

from abc import abstractmethod

import numpy as np

from mtgym.errors import require, unknown_name
from mtgym.judges.models import Head, SentenceEncoder, open_judge
from mtgym.metrics.base import FloatArray, References, Texts
from mtgym.metrics.mean import MeanMetric


class _NeuralMetric(MeanMetric):
    """Judges each hypothesis beside its source, or beside the reference that suits it best."""

    def __init__(self, against: str, choices: tuple[str, ...]) -> None:
        if against not in choices:
            raise unknown_name("value of against:", against, choices)
        super().__init__(self._best)
        self._against, self.needs_references = against, against == "reference"

    @abstractmethod
    def _judge(self, others: list[str], hypotheses: list[str]) -> FloatArray: ...

    def _best(self, sources: Texts, hypotheses: Texts, references: References) -> FloatArray:
        beside = references if self.needs_references else [(source,) for source in sources]
        if self._against != "none":
            present = all(each and each[0] is not None for each in beside)
            require(present, f"It needs each sentence's {self._against}.")
        counts = [len(each) for each in beside]
        values = self._judge(
            [other for each in beside for other in each],
            [text for text, count in zip(hypotheses, counts, strict=True) for _ in range(count)],
        )
        return np.maximum.reduceat(values.astype(np.float64), np.cumsum([0, *counts[:-1]]))


class Similarity(_NeuralMetric):
    """The cosine of two sentence embeddings, from −1 to 1."""

    def __init__(self, model: str, /, *, against: str = "reference", device: str = "cpu") -> None:
        super().__init__(against, ("reference", "source"))
        self._encoder = open_judge(SentenceEncoder, model, device)

    def _judge(self, others: list[str], hypotheses: list[str]) -> FloatArray:
        first, second = self._encoder.embed([*others, *hypotheses]).chunk(2)
        return (first * second).sum(dim=1).numpy()


class HeadScore(_NeuralMetric):
    """A regression head's value, or a class's probability, for the pair (other, hypothesis)."""

    def __init__(
        self,
        model: str,
        /,
        *,
        against: str = "source",
        label: str | None = None,
        device: str = "cpu",
    ) -> None:
        super().__init__(against, ("source", "reference", "none"))
        self._head = open_judge(Head, model, device)
        self._column = self._head.column(label)

    def _judge(self, others: list[str], hypotheses: list[str]) -> FloatArray:
        columns = [hypotheses] if self._against == "none" else [others, hypotheses]
        return self._head.outputs(list(zip(*columns, strict=True)))[:, self._column].numpy()
