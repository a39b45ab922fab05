"""The task `grammar`: generated parallel text whose difficulty is set by dials."""

from collections.abc import Iterable
from dataclasses import dataclass
from random import Random
from typing import Self

from mtgym.data.corpus import Pair
from mtgym.errors import require, require_within
from mtgym.expressions import parse, spell, typed_options

NAME = "grammar"

# A seed must give the same corpus in every release. Change none of these, nor the order of draws.
_NOUNS = ("gato cat", "vaca cow", "perro dog", "rana frog", "lobo wolf", "cabra goat")
_VERBS = ("ve sees", "oye hears", "sigue follows", "llama calls")
_ADJECTIVES = ("grande big", "triste sad", "verde green", "joven young")
_PARTICLES = ("up", "out", "on", "off")
_SYNONYM_MARKS = ("", *"BCDEGHI")
_SYNONYM_SLOT = "*"
_FEMININE_MARK = "F"
_ADJECTIVE_CHANCE, _OBJECT_CHANCE = 0.6, 0.7
_LEAST_DRAWS, _MOST_HELD_OUT = 5_000, 300

_RANGES = {
    "words": (7, 10_000),
    "clauses": (1, 8),
    "reorder": (0, 8),
    "agreement": (0, 3),
    "fertility": (1, 1 + len(_PARTICLES)),
    "references": (1, len(_SYNONYM_MARKS)),
    "seed": (0, 2**32 - 1),
}


@dataclass(frozen=True, kw_only=True)
class Grammar:
    """A clause is a noun phrase, a verb and often a second noun phrase.

    "el gato triste ve la vaca" translates to "the sad cat sees the cow".
    """

    words: int = 14
    """Nouns, verbs and adjectives together, in the ratio 3 : 2 : 2."""
    clauses: int = 1
    """Clauses in a sentence."""
    reorder: int = 1
    """A phrase has this many adjectives or none, and its noun moves past them. At 0 it has one
    or none, and nothing moves."""
    agreement: int = 0
    """From 1, adjectives show their noun's gender. From 2, the verb shows its subject's too.
    At 3, so does the object's article."""
    fertility: int = 1
    """Target words for each verb."""
    references: int = 1
    """Synonyms for each noun. The n-th reference uses the n-th throughout."""
    seed: int = 0
    """Chooses the sentences and their splits."""

    def __post_init__(self) -> None:
        for dial, (least, most) in _RANGES.items():
            require_within(dial, getattr(self, dial), least, most)

    @classmethod
    def from_name(cls, name: str) -> Self:
        """Read `grammar` or `grammar(words=64, reorder=2)`."""
        term, *more = parse(name, "task", [NAME])
        require(
            not more and not term.inner,
            f"Write the task as grammar(DIAL=NUMBER, ...), not {name!r}. "
            f"The dials are {', '.join(_RANGES)}.",
        )
        return cls(**typed_options(term, cls))

    @property
    def name(self) -> str:
        """One spelling for each grammar, which `from_name` reads."""
        turned = {dial: n for dial, n in vars(self).items() if n != getattr(Grammar, dial)}
        return spell(NAME, **turned)

    @property
    def longest_reference(self) -> int:
        """The most words in a reference."""
        phrase = 2 + self._adjectives
        return self.clauses * (2 * phrase + self.fertility + 1) - 1

    @property
    def radius(self) -> int:
        """The source words on each side that, with the last word written, settle the next."""
        if self.fertility > 1 and (self.clauses > 1 or self.reorder > 1):
            return self.longest_reference  # the target drifts, so only the whole source will do
        return self._adjectives + max(self.agreement - 1, 0) + self.fertility - 1

    def generate(self) -> dict[str, list[Pair]]:
        """The splits. No source is in two of them, and dev and test use only words of train."""
        # Python keeps the stream of `random()` fixed across versions, but not that of `shuffle`.
        random = Random(self.seed)
        drawn = dict(self._sentence(random) for _ in range(max(_LEAST_DRAWS, 10 * self.words)))
        pairs = sorted(drawn.items(), key=lambda _: random.random())
        size = min(len(pairs) // 10, _MOST_HELD_OUT)
        train, held_out = pairs[2 * size :], list[tuple[str, str]]()
        known = _vocabulary(train)
        for pair in pairs[: 2 * size]:
            (held_out if _vocabulary([pair]) <= known else train).append(pair)
        splits = {"train": train, "dev": held_out[::2], "test": held_out[1::2]}
        marks = _SYNONYM_MARKS[: self.references]
        return {
            name: [
                (source, target.replace(_SYNONYM_SLOT, mark))
                for source, target in split
                for mark in marks
            ]
            for name, split in splits.items()
        }

    @property
    def _verbs(self) -> int:
        """The number of verbs in the lexicon, and also of adjectives."""
        return 2 * self.words // 7

    @property
    def _adjectives(self) -> int:
        """The number of adjectives in a phrase that has any."""
        return max(self.reorder, 1)

    def _sentence(self, random: Random) -> Pair:
        sources, targets = zip(*(self._clause(random) for _ in range(self.clauses)), strict=True)
        return " y ".join(sources), " and ".join(targets)

    def _clause(self, random: Random) -> tuple[str, str]:
        source, target, gender = self._phrase(random, "the")
        number, spanish, english = _draw(random, _VERBS, self._verbs)
        source.append(spanish)
        target.append(english + (gender if self.agreement >= 2 else ""))
        target += (_PARTICLES[(number + n) % len(_PARTICLES)] for n in range(self.fertility - 1))
        if random.random() < _OBJECT_CHANCE:
            article = "the" + (gender if self.agreement >= 3 else "")
            more_source, more_target, _ = self._phrase(random, article)
            source, target = source + more_source, target + more_target
        return " ".join(source), " ".join(target)

    def _phrase(self, random: Random, article: str) -> tuple[list[str], list[str], str]:
        """A noun phrase in both languages, and the mark of its gender."""
        number, spanish, english = _draw(random, _NOUNS, self.words - 2 * self._verbs)
        determiner, gender = ("la", _FEMININE_MARK) if number % 2 else ("el", "")
        source, noun, adjectives = [determiner, spanish], english + _SYNONYM_SLOT, []
        for _ in range(self._adjectives if random.random() < _ADJECTIVE_CHANCE else 0):
            _, spanish, english = _draw(random, _ADJECTIVES, self._verbs)
            source.append(spanish)
            adjectives.append(english + (gender if self.agreement >= 1 else ""))
        ordered = [*adjectives, noun] if self.reorder else [noun, *adjectives]
        return source, [article, *ordered], gender


def is_grammar(name: str) -> bool:
    return name.partition("(")[0].strip() == NAME


def _draw(random: Random, lexicon: tuple[str, ...], count: int) -> tuple[int, str, str]:
    """One of `count` words, with its number. Past the lexicon's end come gato2, vaca2, ..."""
    number = int(random.random() * count)
    lap, place = divmod(number, len(lexicon))
    spanish, english = (word + (str(lap + 1) if lap else "") for word in lexicon[place].split())
    return number, spanish, english


def _vocabulary(pairs: Iterable[Pair]) -> set[str]:
    return {word for pair in pairs for side in pair for word in side.split()}
