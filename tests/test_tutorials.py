"""Each tutorial from top to bottom: its files are saved and its commands run, at a tiny budget."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from small_benchmarks import in_this_process

TUTORIALS = Path(__file__).parents[1] / "docs/tutorials"
TINY = {
    r"(episodes[ =]+)[\d_]+": r"\g<1>128",
    r"(steps = )\d+": r"\g<1>60",
    r"(evaluations[ =]+)\d+": r"\g<1>1",
    r"25_000": "300",
    r"(total_timesteps=)[\d_]+": r"\g<1>1",
    r"(?m)^seeds = .*\n": "",
    r"\Aepisodes": "seeds = [1]\nepisodes",
}


def shrunk(text):
    for pattern, replacement in TINY.items():
        text = re.sub(pattern, replacement, text)
    return text


@pytest.mark.parametrize(
    ("page", "picture", "rows"),
    [
        ("agent", "runs/suite/report/profile.png", ["Weighted", "rloo"]),
        ("problem", "hints.png", ["rloo", "ppo"]),
        ("shaping", "shaping.png", ["reinforce shaping=potential(shapings.py:matched)"]),
        ("corpus", "runs/compare/report/forest-1.png", ["rloo", "mrt", "more mle"]),
    ],
)
def test_a_tutorial_ends_in_its_picture(
    page, picture, rows, cli, capsys, request, tmp_path, monkeypatch
):
    text, printed = (TUTORIALS / f"{page}.md").read_text(encoding="utf-8"), ""
    if "--suite" in text:
        request.getfixturevalue("small_suite")
    monkeypatch.chdir(tmp_path)

    def save_texts(figure, file, **_):
        file.write("\n".join(each.get_text() for each in figure.findobj(Text)).encode())

    monkeypatch.setattr(Figure, "savefig", save_texts)
    for name, block in re.findall(r'(?ms)^```(?:sh|\w+ title="(.*?)")\n(.*?)^```', text):
        if name:
            Path(name).write_text(shrunk(block), encoding="utf-8")
            continue
        for program, *arguments in map(shlex.split, shrunk(block).replace("\\\n", "").splitlines()):
            if program == "python":
                runpy.run_path(*arguments)
                printed += capsys.readouterr().out
                continue
            with in_this_process():
                done = cli(*arguments)
            assert done.status == 0, done.out + done.err
            printed += done.out
    if page == "agent":
        assert "wait-2: BLEU 59.7, lag 2.13 words" in printed and "PPO: BLEU " in printed
    for row in rows:
        assert re.search(rf"(?m)^ +{re.escape(row)}( †)?  .*\d\.\d", printed)
    drawn = {*Path(picture).read_text(encoding="utf-8").replace(" †", "").splitlines()}
    expected = {"shaping": ["terminal", "potential", "bonus"], "agent": ["Weighted", "rloo"]}
    assert drawn >= {*expected.get(page, rows)}
