"""Writing n-best lists in the format of Moses."""

import re

from mtgym.search.translator import Hypothesis

_SEPARATOR = re.compile(r"\|{3,}")


def moses_line(number: int, hypothesis: Hypothesis) -> str:
    """`id ||| text ||| Name= value ... ||| total`, for the source with this number from 0."""
    text = _SEPARATOR.sub(lambda bars: "&#124;" * len(bars[0]), hypothesis.text)
    features = " ".join(f"{name}= {value:.6f}" for name, value in hypothesis.features.items())
    return f"{number} ||| {text} ||| {features} ||| {hypothesis.score:.6f}"
