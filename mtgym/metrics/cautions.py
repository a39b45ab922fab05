"""Warnings about text whose score does not mean what it seems to."""

import re
from collections.abc import Sequence

from mtgym.errors import warn

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han. It is slow to compile, so that waits.
_UNSPACED_LETTER = (
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U0003ffff]"
)
_SAMPLE = 32
_LETTERS_IN_A_WORD = 5  # text that was segmented beforehand has fewer
_TOKENISED_LINES = 100  # sacreBLEU's threshold


def warn_if_unspaced(splitter: str, references: Sequence[Sequence[str]]) -> bool:
    """Whether it warned that these references have no spaces for `splitter` to cut at."""
    sample = [
        each[0].strip() for each in references[:: len(references) // _SAMPLE + 1] if len(each)
    ]
    text = "".join(sample)
    if text.isascii():
        return False
    letters = len(re.findall(_UNSPACED_LETTER, text))
    if letters <= _LETTERS_IN_A_WORD * text.count(" ") + 3 * len(sample):
        return False
    warn(
        f"The references are written without spaces, so {splitter} takes whole phrases for words, "
        "and a near miss scores as a total one. Name the pair if they are Chinese or Japanese, "
        "as in --pair en-zh. For other languages use chrf, or BLEU with the tokenizer char: "
        "--bleu-tokenize char in training, --tokenize char in scoring."
    )
    return True


def warn_if_tokenised(hypotheses: Sequence[str]) -> None:
    if sum(text.rstrip().endswith(" .") for text in hypotheses) >= _TOKENISED_LINES:
        warn(
            f"{_TOKENISED_LINES} or more translations end in a tokenized period (' .'). BLEU on "
            "tokenized text compares with no published score: detokenize it, or, if it is meant "
            "to be so, choose the BLEU tokenizer none."
        )
