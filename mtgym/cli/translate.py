"""`mtgym translate`."""

import sys
from dataclasses import dataclass
from itertools import islice

from mtgym.cli import parse
from mtgym.cli.model_options import ModelOptions
from mtgym.data import printable
from mtgym.data.lines import iterate_lines
from mtgym.errors import require
from mtgym.search.moses import moses_line

_LINES_AT_ONCE = 2048


@dataclass(frozen=True)
class Options(ModelOptions):
    """Translate standard input to standard output, line for line, in UTF-8."""

    beam: int | None = None
    """The beam's width. Without it, a tuned run uses its own and any other is greedy."""
    nbest: int | None = None
    """Write this many hypotheses for each line, as a Moses n-best list with features."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "translate", arguments)
    translator = options.load(options.pair)
    own = translator.checkpoint.pair
    require(
        options.pair is None or own is None or options.pair.lower() == own,
        f"{options.run} translates {own}, not {options.pair}.",
    )
    lines = iterate_lines(sys.stdin.buffer, "standard input")
    done = 0
    while chunk := list(islice(lines, 1 if sys.stdin.isatty() else _LINES_AT_ONCE)):
        if options.nbest is None:
            output = translator.translate(chunk, beam=options.beam)
        else:
            lists = translator.nbest(chunk, options.nbest, beam=options.beam)
            output = [
                moses_line(number, each)
                for number, hypotheses in enumerate(lists, done)
                for each in hypotheses
            ]
        sys.stdout.buffer.write("".join(printable(line) + "\n" for line in output).encode())
        sys.stdout.buffer.flush()
        done += len(chunk)
