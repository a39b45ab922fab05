import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtgym.data import Corpus
from mtgym.data.tokenizers.spelling import decode_rows
from mtgym.data.tokenizers.subwords import SubwordTokenizer
from mtgym.data.tokenizers.words import WordTokenizer

TEXTS = ["a cat, 3.5 cats", " Bär  &amp; \ufffd<b>\n", "the cat's hat"]
CORPUS = Corpus(TEXTS, [(text,) for text in TEXTS], "three lines")
WORDS, SUBWORDS = WordTokenizer.learn(CORPUS), SubwordTokenizer.learn(CORPUS, 300)
# After the four special tokens come the 256 bytes.
BYTES = [4 + byte for byte in "\0 \na€é▁".encode()]


@pytest.mark.parametrize(
    ("tokenizer", "tokens"),
    [(WORDS, range(WORDS.vocab_size)), (SUBWORDS, [*range(4), *BYTES, *range(260, 300)])],
)
@given(st.data())
def test_rows_decode_together_as_they_do_alone(tokenizer, tokens, data):
    row = st.lists(st.sampled_from(tokens), min_size=5, max_size=5)
    rows = data.draw(st.lists(st.tuples(row, st.integers(0, 5)), max_size=6))
    actions = np.array([ids for ids, _ in rows], np.int64).reshape(-1, 5)
    lengths = np.array([length for _, length in rows], np.int64)
    expected = [tokenizer.decode(ids[:length]) for ids, length in rows]
    assert decode_rows(tokenizer, actions, lengths) == expected
