"""The manual's Python blocks, its links and the plain Gymnasium example."""

import inspect
import re
import runpy
from importlib import import_module
from pathlib import Path

import pytest

from mtgym.bench import load_results

ROOT = Path(__file__).parents[1]
MODULES = re.findall(r"(?m)^\| `([\w.]+)` \|", (ROOT / "docs/reference/api.md").read_text("utf-8"))
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    links = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", re.sub(r"`[^`]*`", "", text))
    assert [link for link in links if not (page.parent / link).exists()] == []
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    Path("page.py").write_text("\n".join(blocks), encoding="utf-8")
    runpy.run_path("page.py", run_name="__main__")


def test_the_gymnasium_loop_improves_its_policy(capsys):
    runpy.run_path(str(ROOT / "examples/gymnasium_loop.py"))
    before, after = map(float, re.findall(r"reward \w+: ([\d.]+)", capsys.readouterr().out))
    assert after > before + 0.2


@pytest.mark.parametrize("folder", sorted(ROOT.glob("benchmarks/results/*")), ids=lambda f: f.name)
def test_published_results_come_from_the_shipped_configuration(folder):
    (config,) = ROOT.glob(f"benchmarks/**/{folder.name}.toml")
    results = load_results(folder)
    shipped = config.read_text(encoding="utf-8")
    assert (results.config, results.failures) == (shipped, {})


def test_the_reference_explains_every_flag_and_every_public_name():
    hooks = runpy.run_path(str(ROOT / "docs/site_hooks.py"))
    assert set(hooks["MODULES"]) == set(MODULES)
    tables = hooks["commands"]() + hooks["settings"]()
    rows = re.findall(r"(?m)^\| `(.*?)` \| (.*) \|$", tables)
    assert [flag for flag, meaning in rows if not meaning or meaning.startswith("(")] == []
    for module in map(import_module, MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isclass(value) or inspect.isfunction(value):
                assert value.__doc__ and not value.__doc__.startswith(f"{name}("), name
