"""`beam(K, length_penalty=dev)` against sacreBLEU over each penalty's own search."""

from dataclasses import replace

import sacrebleu

from mtgym.data import load_task
from mtgym.models import Checkpoint
from mtgym.search import Translator, make_decoding
from mtgym.search.tuned_beam import PENALTIES


def test_it_uses_the_penalty_with_the_highest_bleu_on_dev(tmp_path):
    dev = load_task("tatoeba").split("dev")
    sources, references = dev.sources[:40], [each[0] for each in dev.references[:40]]
    for name, lines in {"dev.es": sources, "dev.en": references}.items():
        (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
    translator = Translator(replace(Checkpoint.load("pretrained"), task=str(tmp_path)))

    def bleu(penalty):
        written = translator.translate(sources, decode=f"beam(4, length_penalty={penalty})")
        return sacrebleu.corpus_bleu(written, [references]).score

    best, others = max(PENALTIES, key=bleu), dev.sources[40:140]
    tuned = translator.translate(others, decode="beam(4, length_penalty=dev)")
    assert tuned == translator.translate(others, decode=f"beam(4, length_penalty={best})")
    assert tuned != translator.translate(others, decode="beam(4)")


def test_its_spelling_reads_back():
    assert str(make_decoding("beam( 5,length-penalty = dev)")) == "beam(5, length_penalty=dev)"
    assert str(make_decoding("beam(1, length_penalty=dev)")) == "greedy"
