"""Printing measurements as Markdown, and storing them in benchmarks/speed/README.md."""

import json
import platform
import re
import tempfile
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

Table = tuple[list[str], list[list[str]]]
"""A header and its rows."""

_HERE = Path(__file__).parent
_START, _END = "<!-- measured -->\n", "<!-- end of measured -->\n"


def print_table(header: list[str], rows: list[list[str]]) -> None:
    if rows:
        print(_markdown(header, rows), flush=True)


def store(name: str, tables: list[Table], folder: Path = _HERE) -> None:
    """Replace one row's measurements, and write the README's tables again from all rows'."""
    path, readme = folder / "measured.json", folder / "README.md"
    with FileLock(Path(tempfile.gettempdir(), "mtgym-speed.lock")):
        stored = json.loads(path.read_text("utf-8")) if path.exists() else {}
        stored[name] = {"machine": _machine(), "tables": [each for each in tables if each[1]]}
        path.write_text(json.dumps(stored, indent=1, ensure_ascii=False) + "\n", "utf-8")

        machines: dict[str, dict[tuple[str, ...], list[list[str]]]] = {}
        for each in stored.values():
            for header, rows in each["tables"]:
                machines.setdefault(each["machine"], {}).setdefault(tuple(header), []).extend(rows)
        parts = []
        for machine, joined in machines.items():
            parts += [f"### {machine}\n", *(_markdown(list(x), rows) for x, rows in joined.items())]
        before, rest = readme.read_text("utf-8").split(_START)
        readme.write_text("\n".join([before + _START, *parts, rest[rest.index(_END) :]]), "utf-8")


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(cells) + " |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:], ""])


def _machine() -> str:
    path = Path("/proc/cpuinfo")
    text = path.read_text() if path.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    vectors = " with AVX-512" if "avx512f" in text else " with AVX2" if "avx2" in text else ""
    processor = name[1] if name else platform.machine()
    return f"{processor}{vectors}, mtgym {version('mtgym')}, torch {version('torch')}"
