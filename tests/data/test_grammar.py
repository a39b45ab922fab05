import hashlib

import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st

from mtgym import MtgymError, MtgymWarning
from mtgym.data import Dataset, load_task

SPLITS = ("train", "dev", "test")
DIALS = st.fixed_dictionaries(
    {},
    optional={
        "words": st.integers(7, 600),
        "clauses": st.integers(1, 2),
        "reorder": st.integers(0, 3),
        "agreement": st.integers(0, 3),
        "fertility": st.integers(1, 3),
        "references": st.integers(1, 3),
        "seed": st.integers(0, 99),
    },
)


def pairs(name):
    corpora = [load_task(name).split(split) for split in SPLITS]
    return [pair for each in corpora for pair in zip(each.sources, each.references, strict=True)]


def test_the_default_has_19_actions_and_sentences_of_3_to_7_words():
    assert load_task("grammar").tokenizer().vocab_size == 19
    assert {len(source.split()) for source, _ in pairs("grammar")} == {3, 4, 5, 6, 7}


@pytest.mark.parametrize(
    ("dials", "source", "references"),
    [
        ("", "la vaca triste ve", ["the sad cow sees"]),
        ("reorder=0", "la vaca triste ve", ["the cow sad sees"]),
        ("reorder=2", "la vaca triste verde ve", ["the sad green cow sees"]),
        ("agreement=1", "la vaca triste ve", ["the sadF cow sees"]),
        ("agreement=2", "la vaca triste ve", ["the sadF cow seesF"]),
        ("agreement=3, words=7", "la vaca ve el gato", ["the cow seesF theF cat"]),
        ("fertility=3", "el gato oye", ["the cat hears out on"]),
        ("references=2", "el gato ve", ["the cat sees", "the catB sees"]),
        ("clauses=2, words=7", "el gato ve y la vaca oye", ["the cat sees and the cow hears"]),
        ("words=16", "el gato2 ve", ["the cat2 sees"]),
    ],
)
def test_each_dial_does_what_it_says(dials, source, references):
    assert dict(pairs(f"grammar({dials})"))[source] == tuple(references)


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("grammar", "58a3713ab9e3c806"),
        (
            "grammar(words=64, clauses=2, reorder=2, agreement=3, fertility=2, references=2, seed=5)",  # noqa: E501
            "040769cc8bb6852a",
        ),
    ],
)
def test_a_seed_gives_the_same_corpus_in_every_release(name, digest):
    tokenizer = load_task(name).tokenizer()
    text = repr((pairs(name), len(load_task(name).split("train")), tokenizer.to_bytes()))
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == digest


@settings(max_examples=4)
@given(DIALS)
def test_splits_are_apart_and_100_is_within_reach(dials):
    name = f"grammar({', '.join(f'{dial}={value}' for dial, value in dials.items())})"
    sources = [source for source, _ in pairs(name)]
    assert len(set(sources)) == len(sources)
    test = Dataset(name, split="test")
    tokenizer, references = test.tokenizer, test.corpus.references
    actions = [tokenizer.encode(each[-1]) for each in references]
    assert max(map(len, actions)) < test.max_length
    assert not any(tokenizer.unk_id in ids for ids in test.source_ids)
    hypotheses = [tokenizer.decode(ids) for ids in actions]
    score = sacrebleu.corpus_bleu(hypotheses, list(zip(*references, strict=True))).score
    assert score == pytest.approx(100)


def test_each_grammar_has_one_name_and_a_seed_changes_it():
    assert load_task("grammar( reorder = 2,words=64 )").name == "grammar(words=64, reorder=2)"
    assert load_task("grammar(words=14)").name == "grammar"
    assert pairs("grammar(seed=1)") != pairs("grammar")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("grammar(word=9)", "words"),
        ("grammar(words=1000000000)", "from 7 to 10,000"),
        ("grammar(reorder=1.5)", "whole number"),
        ("grammar(words=9", "Cannot read"),
        ("grammar(tiny)", "The dials are"),
    ],
)
def test_a_bad_dial_is_named(name, message):
    with pytest.raises(MtgymError, match=message):
        load_task(name)


def test_a_corpus_in_a_folder_called_grammar_is_still_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "grammar").mkdir()
    assert load_task("grammar").name == "grammar"
    (tmp_path / "grammar" / "train.tsv").write_text("hola\thello\n")
    with pytest.warns(MtgymWarning, match=r"write grammar\(\)"):
        assert load_task("grammar").split("train").sources == ["hola"]
    assert load_task("grammar()").tokenizer().vocab_size == 19
