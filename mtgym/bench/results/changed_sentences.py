"""Which sentences to show as examples of what training changed."""

from mtgym.metrics.base import FloatArray


def changed(
    before: FloatArray, after: FloatArray, *, better: int, worse: int
) -> tuple[list[int], list[int]]:
    """Sentences whose score rose, and ones whose score fell.

    They are spread evenly over the corpus: the largest changes would not be typical.
    """

    def spread(indices: list[int], count: int) -> list[int]:
        count = min(count, len(indices))
        return [indices[len(indices) * (2 * k + 1) // (2 * count)] for k in range(count)]

    rose, fell = (moved.nonzero()[0].tolist() for moved in (after > before, after < before))
    return spread(rose, better), spread(fell, worse)
