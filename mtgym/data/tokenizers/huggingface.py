"""A Hugging Face tokenizer's ids as actions."""

import base64
import json
import tempfile
import warnings
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mtgym.data.tokenizers.tokenizer import Tokenizer
from mtgym.errors import MtgymError, require

SOURCE = "{source}"
"""Where a prompt takes the source."""


def import_transformers(module: str = "transformers") -> Any:
    """Return the library, one of its modules, or another that the extra `hf` installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MtgymError(f"This needs the {module} library: pip install 'mtgym[hf]'") from error


def read_tokenizer(name: str | Path, revision: str | None = None) -> Any:
    """The library's own tokenizer, from a folder or the hub."""
    with warnings.catch_warnings():
        # Marian's tokenizer recommends it, and then never calls it.
        warnings.filterwarnings("ignore", ".*sacremoses")
        return import_transformers().AutoTokenizer.from_pretrained(
            name, revision=revision, trust_remote_code=False, clean_up_tokenization_spaces=False
        )


@dataclass(frozen=True)
class Framing:
    """What the model wants around the text. None of it is an action, or counts towards a cap."""

    prefix: str
    """The text before every source, which is part of `before_source`."""
    languages: str | None
    before_source: list[int]
    after_source: list[int]
    before_target: list[int]
    """The decoder's start token, then any token that it is forced to write."""
    prompt: str | None = None
    """The text around every source, with `SOURCE` in its place."""
    after_target: list[int] = field(default_factory=list)
    """The tokens at which the model's own generation stops."""
    positions: int | None = None
    """The most tokens that the model reads, if its configuration or its tokenizer states it."""


class HuggingFaceTokenizer(Tokenizer):
    """A tokenizer with an action for each logit. Tokens that neither write nor end are masked.

    Args:
        files: What the library's `save_pretrained` wrote, by name.
    """

    kind = "huggingface"

    def __init__(
        self, files: dict[str, bytes], framing: Framing, vocab_size: int, source_vocab_size: int
    ) -> None:
        self._files, self.framing = files, framing
        self.vocab_size, self.source_vocab_size = vocab_size, source_vocab_size
        with tempfile.TemporaryDirectory() as folder:
            self.write_files(Path(folder))
            self._library = library = read_tokenizer(folder)
        self.eos_id, self.unk_id = library.eos_token_id, library.unk_token_id
        # T5 and Marian have no start token of their own, and BART's decoder starts from the end.
        # GPT-2 has no padding either.
        padding = library.pad_token_id
        self.pad_id = self.bos_id = self.eos_id if padding is None else padding

        added = library.added_tokens_decoder
        self._special = {*library.all_special_ids, *(i for i in added if added[i].special)}
        # Marian's >>de<< and the like are ordinary entries of its vocabulary.
        codes = getattr(library, "supported_language_codes", [])
        self._special.update(library.convert_tokens_to_ids(codes))
        separate = getattr(library, "separate_vocabs", False)
        names = library.target_encoder if separate else library.get_vocab()
        self._names = {i: name for name, i in names.items() if i < vocab_size}
        self._writing = self._names.keys() - self._special

    @classmethod
    def wrap(cls, library: Any, framing: Framing, vocab_size: int, source_vocab_size: int) -> Self:
        with tempfile.TemporaryDirectory() as folder:
            library.save_pretrained(folder)
            paths = sorted(path for path in Path(folder).iterdir() if path.is_file())
            files = {path.name: path.read_bytes() for path in paths}
        return cls(files, framing, vocab_size, source_vocab_size)

    def encode(self, text: str) -> list[int]:
        """Return the actions that write `text`, without what the vocabulary cannot spell."""
        return [i for i in self._ids(text_target=text) if i in self._writing]

    def decode(self, ids: Iterable[int]) -> str:
        return self._library.decode([int(i) for i in ids if i in self._writing])

    def encode_source(self, text: str) -> list[int]:
        if not text.strip():
            return []
        # In some vocabularies the first word owns the space that follows the prefix.
        prefix = self.framing.prefix
        spaced = prefix[-1:].isspace() if self.framing.prompt else bool(prefix)
        ids = self._ids(text=" " + text if spaced else text)
        # A literal "</s>" is still a piece of T5's vocabulary, and must not end the source.
        known = self.source_vocab_size
        return [self.unk_id if i in self._special or i >= known else i for i in ids]

    def token(self, action: int) -> str:
        return self._names.get(int(action), f"<unused {action}>")

    def action_mask(self) -> NDArray[np.bool_]:
        allowed = self.end_mask.copy()
        allowed[list(self._writing)] = True
        return allowed

    @cached_property
    def end_mask(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(self.vocab_size), [self.eos_id, *self.framing.after_target])

    def fitted(self, cap: int, source_tokens: int) -> int:
        """Return the length cap, lowered to the actions that the model has positions for."""
        if self.framing.positions is None:
            return cap
        return min(cap, max(self.framing.positions - self._forced_tokens(source_tokens), 0) + 1)

    def _forced_tokens(self, source_tokens: int) -> int:
        """The positions that are filled before the first action."""
        return len(self.framing.before_target)

    def write_files(self, folder: Path) -> None:
        for name, content in self._files.items():
            require(Path(name).name == name, f"A tokenizer's file cannot be named {name!r}.")
            (folder / name).write_bytes(content)

    def to_bytes(self) -> bytes:
        saved = {
            "files": {name: base64.b64encode(data).decode() for name, data in self._files.items()},
            "framing": asdict(self.framing),
            "sizes": [self.vocab_size, self.source_vocab_size],
        }
        return json.dumps(saved).encode()

    @classmethod
    def from_bytes(cls, saved: bytes) -> Self:
        parts = json.loads(saved)
        files = {name: base64.b64decode(text) for name, text in parts["files"].items()}
        return cls(files, Framing(**parts["framing"]), *parts["sizes"])

    # The library's own copying reopens the tokenizer's files, which are gone by then.
    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bytes, (self.to_bytes(),)

    def _ids(self, **text: str) -> list[int]:
        encoded = self._library(
            **text, add_special_tokens=False, split_special_tokens=True, verbose=False
        )
        return encoded["input_ids"]
