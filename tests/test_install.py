"""The built wheel carries the corpus, the warm starts and the entry points that the demo needs."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

from mtgym.training import evaluate

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")

    def python(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
        options = {"cwd": tmp_path, "env": environment, "encoding": "utf-8"}
        return subprocess.check_output([sys.executable, *arguments], **options)

    for package in ("mtgym", "mtgym_agents", "mtgym_baselines"):
        assert python("-c", f"import {package}; print({package})").count(str(tmp_path)) == 1
    shipped = [
        path
        for each in ("bench/suites", "models/pretrained")
        for path in (ROOT / "mtgym" / each).rglob("*.*")
        if "__pycache__" not in path.parts
    ]
    assert all((tmp_path / "site" / path.relative_to(ROOT)).is_file() for path in shipped)
    output = python("-m", "mtgym", "demo", "--episodes", "128", "--out", "demo")

    assert max(map(len, output.splitlines())) <= 100
    plain, simultaneous = output.split("More BLEU and less lag")
    scores = dict(re.findall(r"^  (\S+(?: \S+)?)  .*?(\d\d\.\d)", plain, re.MULTILINE))
    controls = {"warm start", "more mle", "skyline (mle)", "self-training"}
    assert set(scores) == controls | {"scst", "rloo", "mrt", "mert"}
    assert scores["warm start"] == f"{evaluate('pretrained').scores.bleu:.1f}"
    assert scores["rloo"] == f"{evaluate(tmp_path / 'demo/rloo/last.safetensors').scores.bleu:.1f}"
    assert "over a beam's" in output
    agent = evaluate(tmp_path / "demo/simultaneous/last.safetensors")
    assert re.search(rf"rloo +{agent.scores.bleu:.1f} +{agent.statistics['dal']:.2f}", simultaneous)
    assert re.search(r"Ella +She .*\n +vive +lives +She", simultaneous)  # wait-1, and wait-2
    assert output.endswith("Report: demo/report/index.html\n")
