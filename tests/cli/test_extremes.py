"""Surroundings and settings that must give a result or one message, and never a traceback."""

import io
import sys

import numpy as np
import pytest
import torch

from mtgym.cli.main import main


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.parametrize("command", ["methods", "train ppo --help", "check-reward --task tiny"])
def test_output_needs_no_particular_encoding(command, encoding, monkeypatch):
    out = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", out)
    try:
        main(command.split())
    except SystemExit as stop:
        assert stop.code == 0
    out.flush()
    assert b"reward" in out.buffer.getvalue()


@pytest.mark.parametrize("allocate", [np.empty, torch.empty, bytearray])
def test_running_out_of_memory_is_one_message(allocate, cli, monkeypatch):
    monkeypatch.setattr("mtgym.cli.methods.run", lambda _: allocate(2**55))
    result = cli("methods")
    assert result.status == 1 and result.err.startswith("mtgym: error: out of memory")
