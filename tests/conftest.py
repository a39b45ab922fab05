import gc
import io
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import settings

from mtgym.bench.suite import SUITES
from mtgym.cli.main import main
from small_benchmarks import write_suite

torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"  # for subprocesses, whose threads would spin beside a worker
os.fsync = lambda _: None  # no test cuts the power, so none need wait for the disk
gc.set_threshold(50_000)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk through all that the libraries import


@pytest.fixture(scope="session")
def outside_data():
    """Test sets that do not ship: wmt22, multi30k and nbest."""
    if not os.environ.get("MTGYM_TEST_DATA"):
        pytest.skip("MTGYM_TEST_DATA is not set")
    return Path(os.environ["MTGYM_TEST_DATA"])


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command in this process, and return its `status`, `out` and `err`."""

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        try:
            main([str(argument) for argument in arguments])
            status = 0
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def folder_task(tmp_path):
    """A German-English folder whose dev split is named `val`."""
    nouns = {"Hund": "dog", "Mann": "man", "Vogel": "bird", "Bär": "bear", "Fisch": "fish"}
    verbs = {"schläft": "sleeps", "isst": "eats", "singt": "sings", "wartet": "waits"}
    pairs = [
        (f"Der {noun} {verb} hier.", f"The {nouns[noun]} {verbs[verb]} here.")
        for noun in nouns
        for verb in verbs
    ]
    folder = tmp_path / "my corpus"
    folder.mkdir()
    dev = [(source.replace(".", "!"), target) for source, target in pairs[::3]]
    test = [(source.replace(".", "?"), target) for source, target in pairs[1::4]]
    for split, rows in {"train": pairs, "val": dev, "test2016": test}.items():
        for language, lines in zip(("de", "en"), zip(*rows, strict=True), strict=True):
            (folder / f"{split}.{language}").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder


@pytest.fixture(scope="session")
def small_suite_folder(tmp_path_factory):
    return write_suite(tmp_path_factory.mktemp("suite"))


@pytest.fixture
def small_suite(small_suite_folder, monkeypatch):
    """Puts a suite that takes seconds in the place of `core`."""
    monkeypatch.setitem(SUITES, "core", small_suite_folder)
    return small_suite_folder
