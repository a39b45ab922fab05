import runpy
from pathlib import Path

import pytest
import torch

from mtgym import MtgymError, MtgymWarning
from mtgym.data import Dataset
from mtgym.models import Checkpoint, Sequences
from mtgym.search import Translator
from mtgym.training import BaseMethod, RunSettings, load_method, load_run, train
from oracles import all_hypotheses, exact_log_probs, random_table

EXAMPLE = Path(__file__).parents[2] / "examples/value_guided.py"
TINY = Dataset("tiny", max_length=3)
SOURCES = Sequences.from_lists(TINY.source_ids)


def trained(folder, method):
    Checkpoint(random_table(TINY), "tiny", "es-en", 3).save(folder / "start")
    settings = RunSettings(init=str(folder / "start"), steps=5, evaluations=1)
    return train(method, folder / "run", settings)


def test_a_wide_value_guided_search_finds_the_best_of_all_translations(tmp_path):
    run = trained(tmp_path, load_method("ppo")(lr=0.05, batch_size=3))
    state = torch.get_rng_state()
    loaded = load_run(run.path)
    assert torch.equal(state, torch.get_rng_state())
    saved = Checkpoint.load(run.last).training["context"]["method"]["value"]
    torch.testing.assert_close(loaded.method.value.state_dict(), saved)

    everything = all_hypotheses(TINY.tokenizer, 3)
    targets = Sequences.from_lists(everything)
    search = runpy.run_path(str(EXAMPLE))["search"]
    found = {}
    for weight in (0, 300):
        search.__wrapped__.__globals__.update(WIDTH=40, VALUE_WEIGHT=weight)
        found[weight] = Translator.load(run.last).translate(TINY.corpus.sources, decode=search)
        for index, text in enumerate(found[weight]):
            values = loaded.values(SOURCES.select(slice(index, index + 1)), targets)
            final = values.gather(1, targets.lengths[:, None] - 1)[:, 0]
            log_probs = exact_log_probs(loaded.context.decoder, index, everything)
            best = (log_probs / targets.lengths + weight * final).argmax()
            assert text == TINY.tokenizer.decode(everything[best])
    assert found[0] != found[300]


def test_without_a_critic_the_example_says_so(cli):
    result = cli("translate", "pretrained", "--decode", f"{EXAMPLE}:search", stdin=b"Tengo hambre.")
    assert "no critic" in result.err
    assert result.out == cli("translate", "pretrained", "--beam", 5, stdin=b"Tengo hambre.").out


def test_a_model_from_no_run_gets_a_plain_beam_from_the_example():
    translator, sources = Translator(Checkpoint.load("pretrained")), ["Tengo hambre."]
    with pytest.warns(UserWarning, match="no critic"):
        found = translator.translate(sources, decode=f"{EXAMPLE}:search")
    assert found == translator.translate(sources, beam=5)


def test_the_example_stops_at_every_token_that_ends_an_episode(tmp_path):
    translator = Translator.load(trained(tmp_path, load_method("ppo")(batch_size=3)).last)
    search, sources = runpy.run_path(str(EXAMPLE))["search"], TINY.corpus.sources
    search.__wrapped__.__globals__.update(WIDTH=1)
    written = [text.split() for text in translator.translate(sources)]
    assert max(map(len, written)) > 1
    translator.tokenizer.end_mask[:] = True
    assert translator.translate(sources, decode=search) == [" ".join(each[:1]) for each in written]


def test_a_critic_that_reads_references_judges_no_new_text(tmp_path):
    run = trained(tmp_path, load_method("actor-critic")(critic_reads_reference=True, batch_size=3))
    with pytest.raises(MtgymError, match="reads references"):
        load_run(run.path).values(SOURCES, Sequences.from_lists([[TINY.tokenizer.eos_id]] * 3))


def test_a_users_method_is_loaded_only_when_it_is_named(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from mtgym.training import load_method\nclass Mine(load_method('ppo')):\n    pass\n"
    )
    run = trained(tmp_path, f"{tmp_path}/mine.py:Mine")
    with pytest.warns(MtgymWarning, match="FILE.py:Mine"):
        assert type(load_run(run.path).method) is BaseMethod
    assert type(load_run(run.last, method=f"{tmp_path}/mine.py:Mine").method).__name__ == "Mine"
