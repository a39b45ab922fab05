import gc
import json
import sys
from pathlib import Path

import pytest
import torch

from mtgym.data import Dataset
from mtgym.models import Checkpoint, Sequences, TableDecoder
from mtgym.models.storage import load_tree, save_tree
from mtgym.plugins import load_object
from mtgym.search import sample

EXAMPLE = Path(__file__).parents[2] / "examples/my_decoder.py"
TINY = Dataset("tiny")


def test_the_example_scores_as_it_samples():
    decoder = load_object(f"{EXAMPLE}:Recurrent")(TINY.tokenizer, 8)
    sources = Sequences.from_lists(TINY.source_ids)
    drawn = sample(decoder, sources, torch.tensor([4, 2, 3]), samples=5)
    torch.testing.assert_close(decoder.score(sources, drawn.sequences).log_probs, drawn.log_probs)


def test_it_trains_resumes_and_translates_but_only_by_code_that_the_user_names(cli, tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(EXAMPLE.read_text().replace('kind = "recurrent"', 'kind = "mine"'))
    named, warm, run = ["--decoder-class", f"{file}:Recurrent"], tmp_path / "w", tmp_path / "run"
    quick = ["--batch-size", 3, "--evaluations", 1]
    new = ["--task", "tiny", "--lr", 0.01, "--steps", 25, "--out", warm]
    assert cli("train", "mle", *named, *new, *quick).status == 0
    assert (
        cli("train", "ppo", *named, "--init", warm, "--steps", 1, *quick, "--out", run).status == 0
    )

    for name in [name for name in sys.modules if name.startswith("mtgym_user_")]:
        del sys.modules[name]  # as in a new process
    gc.collect()
    refused = cli("evaluate", run)
    assert "--decoder-class mine.py:Recurrent" in refused.err
    assert "damaged" not in refused.err
    assert cli("train", "ppo", "--out", run, "--resume", "--steps", 2).status == 0
    assert json.loads(cli("evaluate", run, *named, "--json").out)["chrf"] == 100
    assert json.loads(cli("inspect", run, *named, "--json").out)["steps"][0]["value"] is not None
    assert "not 'mine'" in cli("evaluate", "pretrained", *named).err


def test_a_subclass_comes_back_as_itself_and_without_dropout(tmp_path):
    class Sharper(TableDecoder):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.train()

    Checkpoint(Sharper(TINY.tokenizer, TINY.source_ids, 2), "tiny", None).save(tmp_path / "saved")
    loaded = Checkpoint.load(tmp_path / "saved").decoder
    assert (type(loaded), loaded.training) == (Sharper, False)


def test_an_installed_decoder_needs_no_flag(tmp_path, monkeypatch):
    saved = tmp_path / "saved"
    Checkpoint(TableDecoder(TINY.tokenizer, TINY.source_ids, 2), "tiny", None).save(saved)
    tree = load_tree(saved, 99)
    tree["decoder"] |= {"kind": "packaged", "code": "their_tables.py:Theirs"}
    save_tree(saved, tree, 1)
    (tmp_path / "their_tables.py").write_text(
        "from mtgym.models import TableDecoder as T\nclass Theirs(T):\n    kind = 'packaged'\n"
    )
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="packaged in the entry-point group"):
        Checkpoint.load(saved)
    (info := tmp_path / "their_tables-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: their-tables\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[mtgym.decoders]\npackaged = their_tables:Theirs\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert type(Checkpoint.load(saved).decoder).__name__ == "Theirs"
