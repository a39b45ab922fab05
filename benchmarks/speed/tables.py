"""Markdown, for pasting into benchmarks/speed/README.md."""


def print_table(header: list[str], rows: list[list[str]]) -> None:
    if rows:
        lines = ["| " + " | ".join(cells) + " |" for cells in (header, *rows)]
        print(lines[0], "|" + "---|" * len(header), *lines[1:], "", sep="\n", flush=True)
