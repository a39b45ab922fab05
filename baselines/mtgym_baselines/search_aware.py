"""Search-aware tuning (Liu and Huang, 2014)."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from mtgym.models import Sequences
from mtgym.search import Beam, LogLinear, sample
from mtgym.training import Context
from mtgym_baselines.mert.method import Mert
from mtgym_baselines.mert.outer_loop import FINISHED, Entry, entries_of


@dataclass(kw_only=True)
class SearchAware(Mert):
    """Tunes feature weights as mert does, but on the partial translations in the beam too.

    The beam at each step is an n-best list of its own, so the weights learn to keep promising
    prefixes in the beam (Liu and Huang, 2014). A prefix is scored by the translation that greedy
    decoding completes it to.
    """

    default_episodes: ClassVar[int] = 400_000

    restarts: int = 1
    """Random starting points for the weight search in each round, besides the current weights."""

    def search(self, scorer: LogLinear, sources: Sequences, caps: Tensor) -> list[Entry]:
        beam, entries, step = Beam(scorer, sources, caps, self.beam), [], 0
        while not beam.done:
            beam.advance()
            step, going = step + 1, beam.live.any(dim=1).tolist()
            entries += [each for each in entries_of(beam.entries(), step) if going[each.owner]]
        return entries + entries_of(beam.entries(), FINISHED)

    def complete(
        self, context: Context, sources: Sequences, caps: Tensor, entries: list[Entry]
    ) -> list[list[int]]:
        prefixes: list[list[list[int]]] = [[] for _ in range(len(sources))]
        places = []
        for entry in entries:
            places.append(len(prefixes[entry.owner]))
            prefixes[entry.owner].append(entry.ids)
        # Equal rows share the decoder's work, so padding with empty prefixes costs little.
        width = max(map(len, prefixes))
        padded = [ids for own in prefixes for ids in own + [[]] * (width - len(own))]
        completed = sample(
            context.decoder,
            sources,
            caps,
            samples=width,
            temperature=0.0,
            prefixes=Sequences.from_lists(padded, context.device),
        ).sequences.tolist()
        return [
            completed[entry.owner * width + place]
            for entry, place in zip(entries, places, strict=True)
        ]
