"""Seeded fuzzing. A parser gives back what was written, and refuses all else with a message."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtgym import MtgymError
from mtgym.rewards import make_reward, make_shaping
from mtgym.search import Hypothesis
from mtgym.search.moses import moses_line
from mtgym_baselines.mert.nbest_file import read_nbest

pytestmark = pytest.mark.filterwarnings("ignore::mtgym.MtgymWarning")

# Names that hold + and -, and names that start other names.
VALUES = {"a": 2.0, "ab": 3.0, "a-b": 5.0, "b": 7.0, "b++": 11.0, "e1": 13.0}
NAMED = {name: (lambda *_, value=value: value) for name, value in VALUES.items()}
SPACE = st.sampled_from(["", " ", "  ", "\t"])
WEIGHT = st.sampled_from(["2", "0", "0.5", ".25", "3.", "1e1", "2E-1", "1e+1"])


@st.composite
def sums(draw, depth=2):
    """An expression, and its value by plain arithmetic."""
    text, total = "", 0.0
    for position in range(draw(st.integers(1, 3))):
        sign = draw(st.sampled_from(["+", "-"] if position else ["", "-"]))
        if depth and draw(st.booleans()):
            inner, value = draw(sums(depth - 1))
            term = f"({draw(SPACE)}{inner}{draw(SPACE)})"
        else:
            term, value = draw(st.sampled_from(list(VALUES.items())))
        if weight := draw(st.none() | WEIGHT):
            term, value = f"{weight}{draw(SPACE)}*{draw(SPACE)}{term}", float(weight) * value
        text += f" {sign}{draw(SPACE)}{term}"
        total += -value if sign == "-" else value
    return text, total


@given(sums())
def test_an_expression_has_the_value_that_arithmetic_gives_it(written):
    text, value = written
    assert make_reward(text, **NAMED).score(["s"], ["h"], [["r"]]).item() == pytest.approx(value)


OPTIONS = {
    "bleu": ["tokenize", "smooth", "smooth_value", "lowercase"],
    "chrf": ["char_order", "word_order", "beta"],
    "chrf++": ["word_order"],
    "ter": ["normalized", "asian_support"],
    "corpus-bleu": ["memory"],
    "repetition": ["order"],
    "noisy": ["std"],
    "stars": ["levels"],
    "withheld": ["share", "pay"],
    "potential": ["gamma"],
}
ODD_VALUES = ["0", "1", "-1", "0.5", "1e400", "nan", "9" * 12, "9" * 400, "٣", "true", "zh", "''"]
PIECES = [*OPTIONS, *ODD_VALUES, *"()*+-,= '\"\0~", "bonus", "std=", "x.py:f", "x.py", "\ud800"]


@st.composite
def calls(draw):
    name = draw(st.sampled_from(list(OPTIONS)))
    inner = "bleu, " * (name in ("noisy", "stars", "withheld"))
    option, value = draw(st.sampled_from(OPTIONS[name])), draw(st.sampled_from(ODD_VALUES))
    return f"{name}({inner}{option}={value})"


@settings(max_examples=400)
@given(calls() | st.lists(calls() | st.sampled_from(PIECES), max_size=7).map("".join) | st.text())
def test_any_text_is_a_working_reward_or_is_refused(text):
    with suppress(MtgymError):
        make_shaping(text, make_reward("bleu"))
    try:
        reward = make_reward(text)
    except MtgymError:
        return
    assert np.isfinite(reward.feedback(["s"], ["a b c"], [["a b d"]]).scores).all()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "list.nbest"


NUMBER = st.integers(-(10**6), 10**6).map(lambda whole: whole / 64)
ENTRY = st.tuples(st.text("ab |=:é猫\u2028", max_size=8), NUMBER, NUMBER, NUMBER)


@given(
    st.lists(st.lists(ENTRY, min_size=1, max_size=3), min_size=1, max_size=3),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.randoms(use_true_random=False),
)
def test_a_written_list_is_read_back_in_any_order(path, lists, end, encoding, random):
    rows = [(number, *entry) for number, entries in enumerate(lists) for entry in entries]
    random.shuffle(rows)
    lines = [moses_line(n, Hypothesis(t, total, {"LM": a, "w_x": b})) for n, t, a, b, total in rows]
    path.write_bytes(end.join(lines).encode(encoding))
    found = read_nbest(path, len(lists))
    texts = [text.replace("&#124;", "|") for text in found.texts]
    assert found.names == ["LM", "w_x"]
    assert list(zip(found.sentences, texts, *found.features.T, found.totals, strict=True)) == [
        (number, text.strip(), *values) for number, text, *values in rows
    ]


VALID = b"0 ||| a b ||| LM= -1.5 tm: 1 2 ||| 3\n1 ||| c ||| LM= 2 tm: 0 1e-3 w_c= 1 ||| -4\n"
DAMAGE = [b"", b"|||", b"|", b"\n", b"\r", b"\0", b"\xff", b"=", b" ", b"nan", b"1e99", b"9" * 30]


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(st.integers(0, len(VALID)), st.integers(0, 4), st.sampled_from(DAMAGE)),
        max_size=3,
    )
)
def test_a_damaged_list_is_read_whole_or_refused_by_name(path, edits):
    content = VALID
    for start, removed, inserted in edits:
        content = content[:start] + inserted + content[start + removed :]
    path.write_bytes(content)
    try:
        found = read_nbest(path, 2)
    except MtgymError as error:
        assert path.name in str(error)
        return
    assert set(found.sentences) == {0, 1}
    assert len(found.texts) == sum(bool(line.strip()) for line in content.split(b"\n"))
    assert found.features.shape == (len(found.texts), len(found.names))
    assert np.isfinite(found.features).all() and np.isfinite(found.totals).all()
