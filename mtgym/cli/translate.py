"""`mtgym translate`."""

import sys
from dataclasses import dataclass

from mtgym.cli import parse
from mtgym.cli.model_options import DecodeOptions
from mtgym.data import printable
from mtgym.data.languages import pair_name
from mtgym.data.lines import arriving_lines
from mtgym.errors import MtgymError, require
from mtgym.search.decoding import BeamDecoding
from mtgym.search.moses import moses_line
from mtgym.search.translator import count_cut, warn_of_cut


@dataclass(frozen=True)
class Options(DecodeOptions):
    """Translate standard input to standard output, line for line, in UTF-8."""

    nbest: int | None = None
    """Write up to this many translations of each line, with their feature values, as an n-best list
    in Moses format. By default one translation is written, as plain text."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "translate", arguments)
    translator = options.load(options.pair)
    own = translator.checkpoint.pair
    require(
        options.pair is None or own is None or pair_name(options.pair) == pair_name(own),
        f"{options.run} translates {own}, not {options.pair}.",
    )
    decoding = translator.choose_decoding(options.decode, options.beam)
    beam = options.beam
    if options.nbest is not None and options.decode is not None:
        if not isinstance(decoding, BeamDecoding) or decoding.length_penalty:
            raise MtgymError(f"--nbest lists a plain beam, and cannot list {decoding}.")
        beam = decoding.width
    done = cut = 0
    for chunk in arriving_lines(sys.stdin.buffer, "standard input"):
        if options.nbest is None:
            output = translator.translate(chunk, decode=decoding)
            cut += count_cut(output)
        else:
            lists = translator.nbest(chunk, options.nbest, beam=beam)
            cut += count_cut(best.text for best, *_ in lists)
            output = [
                moses_line(number, each)
                for number, hypotheses in enumerate(lists, done)
                for each in hypotheses
            ]
        sys.stdout.buffer.write("".join(printable(line) + "\n" for line in output).encode())
        sys.stdout.buffer.flush()
        done += len(chunk)
    warn_of_cut(cut, done)
