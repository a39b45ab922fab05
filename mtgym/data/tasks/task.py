"""A task, and opening one by its name or its folder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from pathlib import Path

from mtgym.data.corpus import Corpus, Pair
from mtgym.data.languages import pair_name
from mtgym.data.tasks.folder import CONVERSION_HINT, Reader, find_splits, short_name
from mtgym.data.tasks.grammar import Grammar, is_grammar
from mtgym.data.tasks.multi30k import later_tests, multi30k_splits
from mtgym.data.tasks.tanaka import tanaka_pairs
from mtgym.data.tasks.tatoeba import core_pairs, tatoeba_pairs
from mtgym.data.tokenizers.subwords import SubwordTokenizer
from mtgym.data.tokenizers.tokenizer import Tokenizer
from mtgym.data.tokenizers.words import WordTokenizer
from mtgym.errors import MtgymError, require, unknown_name, warn

DEFAULT_TASK = "tatoeba"
_DEV_NAMES = ("val", "valid", "validation")


@dataclass(eq=False)
class Task:
    """A translation task: named splits of parallel text. Open one with `load_task`.

    Each split is read on first use.
    """

    name: str
    """A registered name, or a folder's absolute path."""
    pair: str | None
    """The translation direction, such as `de-en`, or None if none was given for a folder."""
    _readers: dict[str, Reader] = field(repr=False)
    default_tokenizer: str = "subwords"
    """The kind that `tokenizer()` learns by default: `words` or `subwords`."""
    max_length: int | None = None
    """The task's own cap on the actions in an episode, if it has one."""
    radius: int | None = field(default=None, kw_only=True)
    """For a `grammar` task, the source words needed on each side to choose the next word.

    None for other tasks. It is the default radius of `mtgym.envs.WindowObservation`.
    """
    _on_request: dict[str, Reader] = field(default_factory=dict, repr=False, kw_only=True)
    _corpora: dict[str, Corpus] = field(default_factory=dict, repr=False)
    _tokenizers: dict[str, Tokenizer] = field(default_factory=dict, repr=False)

    @property
    def split_names(self) -> list[str]:
        """The names of all splits, including test sets that are downloaded only on request."""
        return [*self._readers, *self._on_request]

    @property
    def main_split_names(self) -> list[str]:
        """The names of the splits, without test sets that are downloaded only on request."""
        return list(self._readers)

    def has_split(self, name: str) -> bool:
        """Return whether a split has this name, or one of the aliases that `split` accepts."""
        return bool(self._candidates(name))

    def split(self, name: str) -> Corpus:
        """Return the split of this name, reading it on first use.

        Unless a split has that very name, `dev` finds `val`, `valid` or `validation`, `test` finds
        a name such as `test2016`, and `warmup` is every tenth source of `train`.
        """
        candidates = self._candidates(name)
        if not candidates:
            error = unknown_name(f"split of {self.name}:", name, self.split_names)
            raise error if self.has_split("train") else MtgymError(f"{error} {CONVERSION_HINT}")
        if len(candidates) > 1:
            raise MtgymError(f"In {self.name}, {name!r} could mean {' or '.join(candidates)}.")
        (found,) = candidates
        if found not in self._corpora:
            read = self._readers.get(found) or self._on_request.get(found)
            corpus = read() if read else self.split("train").every_tenth()
            require(len(corpus) > 0, f"{corpus.origin} holds no sentences.")
            self._corpora[found] = corpus
        return self._corpora[found]

    def with_splits(self, further: Mapping[str, Corpus]) -> "Task":
        """Return a copy of the task with further splits, such as other tasks' test sets."""
        corpora = {name.lower(): corpus for name, corpus in further.items()}
        readers = {name: partial(corpora.__getitem__, name) for name in corpora}
        return replace(self, _readers=self._readers | readers, _corpora=self._corpora | corpora)

    def tokenizer(self, kind: str | None = None) -> Tokenizer:
        """Return a tokenizer learned from the `train` split. Each kind is learned only once.

        Args:
            kind: `words` or `subwords`, optionally with a vocabulary size, as in `subwords:8000`.
                By default `default_tokenizer`.
        """
        require(
            isinstance(kind, str | None),
            f"Expected a tokenizer to learn, words or subwords, not a {type(kind).__name__}. "
            "To train with a Hugging Face tokenizer, start from its model with --init hf:NAME.",
        )
        kind = kind or self.default_tokenizer
        if kind not in self._tokenizers:
            name, _, size = kind.partition(":")
            if name not in _LEARNERS:
                raise unknown_name("tokenizer", name, _LEARNERS)
            require(not size or (size.isdecimal() and int(size) > 0), f"Bad size in {kind!r}.")
            require(
                self.has_split("train"),
                f"{self.name} has no train split to learn a tokenizer from, only "
                f"{', '.join(self._readers)}. {CONVERSION_HINT}",
            )
            train = self.split("train")
            train.require_references(
                "Learning a tokenizer", "Start from a trained model, or give its tokenizer."
            )
            self._tokenizers[kind] = _LEARNERS[name](train, int(size or 0) or None)
        return self._tokenizers[kind]

    def _candidates(self, name: str) -> list[str]:
        name = name.lower()
        name = name if name in self._readers else short_name(name, self.pair)
        if name in self.split_names or (name == "warmup" and "train" in self._readers):
            return [name]
        if name == "dev":
            return [split for split in self._readers if split in _DEV_NAMES]
        if name == "test":
            return [split for split in self._readers if split.startswith("test")]
        return []


def load_task(task: str | Path | Task = DEFAULT_TASK, pair: str | None = None) -> Task:
    """Open a task by its name or its folder.

    Args:
        task: `tatoeba`, `tatoeba-core`, `multi30k`, `tanaka`, `tiny`, the generated task `grammar`
            with any options in parentheses, or a folder of files such as `train.tsv`, `dev.tsv` and
            `test.tsv`. A `Task` is returned unchanged.
        pair: The translation direction, such as `de-en`. A built-in task has a default.
    """
    if isinstance(task, Task):
        return task
    pair = pair_name(pair) if pair else None
    if isinstance(task, str) and task in _REGISTERED:
        load, pairs = _REGISTERED[task]
        require(pair in (None, *pairs), f"{task} has the pairs {', '.join(pairs)}, not {pair}.")
        return load(pair or pairs[0])
    if isinstance(task, str) and is_grammar(task):
        if not any(Path(task).glob("[tT][rR][aA][iI][nN].*")):
            require(pair in (None, "es-en"), f"grammar has the pair es-en, not {pair}.")
            return _grammar(Grammar.from_name(task))
        warn(f"Reading the corpus in the folder {task}. For the generated task, write grammar().")
    folder = Path(task).expanduser().resolve()
    require(
        folder.is_dir(),
        f"The task {str(task)!r} is neither a folder nor one of {', '.join(_REGISTERED)}, grammar. "
        f"{CONVERSION_HINT}",
    )
    return Task(str(folder), pair, find_splits(folder, pair))


@cache
def _of_pairs(name: str, read: Callable[[], dict[str, list[Pair]]], pair: str) -> Task:
    """A registered task whose splits `read` returns in the direction of its first pair."""
    splits = read()
    if pair != _REGISTERED[name][1][0]:
        splits = {split: [(b, a) for a, b in pairs] for split, pairs in splits.items()}
    return Task(name, pair, _in_memory(name, splits), "words")


@cache
def _tiny(pair: str) -> Task:
    """A task for tests, small enough to list every hypothesis. All its splits are the same."""
    pairs = [
        ("un gato negro duerme", "a black cat sleeps"),
        ("gato negro", "black cat"),
        ("un gato duerme", "a cat sleeps"),
    ]
    readers = _in_memory("tiny", dict.fromkeys(("train", "dev", "test"), pairs))
    return Task("tiny", pair, readers, "words", max_length=4)


@lru_cache(32)
def _grammar(grammar: Grammar) -> Task:
    readers = _in_memory(grammar.name, grammar.generate())
    cap = grammar.longest_reference + 3  # room to overrun, so that ending has to be learned
    return Task(grammar.name, "es-en", readers, "words", cap, radius=grammar.radius)


def _multi30k(pair: str) -> Task:
    return Task("multi30k", pair, multi30k_splits(pair), _on_request=later_tests(pair))


def _in_memory(name: str, splits: dict[str, list[Pair]]) -> dict[str, Reader]:
    return {split: partial(Corpus.from_pairs, splits[split], f"{name} {split}") for split in splits}


_REGISTERED: dict[str, tuple[Callable[[str], Task], tuple[str, ...]]] = {
    "tatoeba": (partial(_of_pairs, "tatoeba", tatoeba_pairs), ("es-en", "en-es")),
    "tatoeba-core": (partial(_of_pairs, "tatoeba-core", core_pairs), ("es-en", "en-es")),
    "multi30k": (_multi30k, ("de-en", "en-de")),
    "tanaka": (partial(_of_pairs, "tanaka", tanaka_pairs), ("ja-en", "en-ja")),
    "tiny": (_tiny, ("es-en",)),
}
_LEARNERS: dict[str, Callable[[Corpus, int | None], Tokenizer]] = {
    "words": WordTokenizer.learn,
    "subwords": SubwordTokenizer.learn,
}
