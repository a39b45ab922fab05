"""What the site adds to the manual: the README, linked files, and the generated reference."""

import contextlib
import io
import os
import re
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

from mkdocs.structure.files import File, Files

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
FOLDERS = ("envs", "rewards", "metrics", "data", "training", "models", "search", "bench", "checks")
MODULES = ("mtgym", *(f"mtgym.{name}" for name in (*FOLDERS, "cli")), "mtgym_agents.sb3")
ROOT_PAGES = {"index.md": ROOT / "README.md", "CONTRIBUTING.md": ROOT / "CONTRIBUTING.md"}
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
    """A name that an earlier page has already is only linked."""
    module, earlier = import_module(name), MODULES[: MODULES.index(name)]
    homes = {
        each: home
        for each in module.__all__
        for home in MODULES
        if getattr(import_module(home), each, None) is getattr(module, each)
        and each in import_module(home).__all__
        and getattr(getattr(module, each), "__module__", "").startswith(f"{home}.")
        and home not in (name, "mtgym")
    }
    own = [each for each in module.__all__ if each not in homes]
    also = ", ".join(f"[`{each}`][{home}.{each}]" for each, home in homes.items())
    shown = "".join(f"        - {each}\n" for each in own)
    note = f"\nThese can be imported from here too: {also}.\n" * bool(also)
    return f"::: {name}\n    options:\n      show_submodules: false\n      members:\n{shown}{note}"


def help_of(command, *arguments) -> str:
    text = io.StringIO()
    with (
        contextlib.redirect_stdout(text),
        contextlib.suppress(SystemExit),
        patch.dict(os.environ, COLUMNS="200"),
    ):
        command(*arguments)
    return text.getvalue()
