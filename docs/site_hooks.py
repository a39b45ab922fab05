"""What the site adds to the manual: the README, linked files, and the generated reference."""

import contextlib
import io
import os
import re
from collections.abc import Collection
from dataclasses import fields
from html import escape
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

from mkdocs.structure.files import File, Files

from mtgym.cli.main import main
from mtgym.training import RunSettings, method_names

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
FOLDERS = ("envs", "problems", "rewards", "metrics", "data", "training", "models", "search")
MODULES = (
    "mtgym",
    *(f"mtgym.{name}" for name in (*FOLDERS, "bench", "checks", "cli")),
    "mtgym_agents.sb3",
)
# What users are handed, or import only with an optional package, and `__all__` leaves out.
RECEIVED = {
    "mtgym.bench": [f"mtgym.bench.results.{name}" for name in ("TaskResults", "Row", "Run")],
    "mtgym_agents.sb3": ["mtgym_agents.sb3.maskable.MaskableDecoderPolicy"],
}
ROOT_PAGES = {"index.md": ROOT / "README.md"} | {
    name: ROOT / name for name in ("CHANGELOG.md", "CONTRIBUTING.md")
}
AS_TEXT = {ord(mark): f"\\{mark}" for mark in "|*_[]"}
LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#\s]+(?=(#[^)]*)?\))")


def on_files(files: Files, config: dict) -> Files:
    pages = {file.src_uri: DOCS / file.src_uri for file in files.documentation_pages()} | ROOT_PAGES
    texts, linked = {}, set()
    for uri, path in pages.items():
        texts[uri] = relinked(path.read_text("utf-8"), path, uri, linked)
    texts["reference/commands.md"] += commands()
    texts["reference/settings.md"] += settings()
    texts |= {f"files/{path.relative_to(ROOT).as_posix()}.md": listing(path) for path in linked}
    for module in MODULES:
        texts[f"reference/{module}.md"] = f"# `{module}`\n\n{names_of(module)}"
    texts["reference/api.md"] = re.sub(
        r"\| `([\w.]+)` \|", r"| [`\1`](\1.md) |", texts["reference/api.md"]
    )
    for uri, text in texts.items():
        if old := files.get_file_from_path(uri):
            files.remove(old)
        files.append(File.generated(config, uri, content=text))
    return files


def relinked(text: str, page: Path, uri: str, linked: set[Path]) -> str:
    """Links that lead out of docs/ in the repository lead to pages of the site."""
    uris = {path: name for name, path in ROOT_PAGES.items()}

    def moved(link: re.Match[str]) -> str:
        target = (page.parent / link[0]).resolve()
        if not target.is_file():  # code that looks like a link, or one that the build reports
            return link[0]
        if target.is_relative_to(DOCS):
            place = target.relative_to(DOCS)
        elif target in uris:
            place = Path(uris[target])
        else:
            linked.add(target)
            place = Path("files", f"{target.relative_to(ROOT)}.md")
        return Path(os.path.relpath(place, Path(uri).parent)).as_posix()

    return LINK.sub(moved, text)


def listing(path: Path) -> str:
    name, language = path.relative_to(ROOT).as_posix(), path.suffix[1:] or "text"
    return f"# `{name}`\n\n````{language}\n{path.read_text('utf-8')}````\n"


def names_of(name: str) -> str:
    """Its public names. One that is at home in another public module is only linked."""
    module, homes = import_module(name), {}
    for each in module.__all__:
        home = ".".join(getattr(getattr(module, each), "__module__", "").split(".")[:2])
        if home != name and home in MODULES and each in import_module(home).__all__:
            homes[each] = home
    members = "".join(f"        - {each}\n" for each in module.__all__ if each not in homes)
    links = ", ".join(f"[`{each}`][{home}.{each}]" for each, home in homes.items())
    also = f"These can be imported from here too: {links}.\n\n" * bool(homes)
    further = "".join(
        f"\n::: {each}\n    options:\n      show_root_heading: true\n"
        for each in RECEIVED.get(name, ())
    )
    return f"{also}::: {name}\n    options:\n      members:\n{members}{further}"


def commands() -> str:
    names = re.findall(r"^  ([a-z-]+)  ", help_of(), re.MULTILINE)
    return "".join(section(f"mtgym {name}", help_of(name)) for name in names)


def settings() -> str:
    """Each method's own flags, without those of every run."""
    run = {f"--{each.name}".replace("_", "-") for each in fields(RunSettings)}
    shared = {"--out", "--resume", *run}
    return "".join(section(name, help_of("train", name), shared) for name in method_names())


def section(title: str, text: str, hidden: Collection[str] = ()) -> str:
    """A command's help as a paragraph and a table."""
    about, _, boxes = text.partition("╭")
    about = about.partition("usage:")[2].partition("\n\n")[2]
    lines = "\n".join(line.rstrip() for line in re.findall(r"^│ (.*)│$", boxes, re.MULTILINE))
    rows = []
    for entry in re.split(r"\n(?=\S)", re.sub(r"(?m)(^[^-\s].*\n)+─+\n", "", lines)):
        flag, meaning = re.split(r"\s{2,}|\n|$", entry, maxsplit=1)
        if re.split(r"[ ,.]", flag)[0] not in ("-h", *hidden):
            flag = re.sub(r"\{None\}\||None,", "", flag).replace("|", " or ")
            meaning = " ".join(re.sub(r"\(default: (None)?\)", "", meaning).split())
            rows.append(f"| `{flag}` | {as_text(meaning)} |\n")
    table = f"| flag | meaning |\n|---|---|\n{''.join(rows)}" * bool(rows)
    return f"\n## `{title}`\n\n{about}\n{table}"


def as_text(help_text: str) -> str:
    """Outside its code spans, help is no Markdown."""
    parts = re.split(r"(`[^`]*`)", help_text)
    parts[::2] = [escape(each, quote=False).translate(AS_TEXT) for each in parts[::2]]
    return "".join(parts)


def help_of(*command: str) -> str:
    text = io.TextIOWrapper(io.BytesIO(), "utf-8")  # tyro draws its boxes only in UTF-8
    wide = patch.dict(os.environ, COLUMNS="1000")
    with wide, contextlib.redirect_stdout(text), contextlib.suppress(SystemExit):
        main([*command, "--help"])
    text.seek(0)
    return text.read()
