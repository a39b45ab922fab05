"""Making a `Tokenizer` of whatever an environment is given as `tokenizer=`."""

import tempfile
from typing import Any

from mtgym.data.tasks import Task
from mtgym.data.tokenizers.huggingface import Framing, HuggingFaceTokenizer, read_tokenizer
from mtgym.data.tokenizers.tokenizer import Tokenizer
from mtgym.errors import require


def given_tokenizer(task: Task, given: Any) -> Tokenizer:
    """A `Tokenizer`, one of transformers, or the name of one to learn from the task."""
    if isinstance(given, Tokenizer):
        return given
    if hasattr(given, "save_pretrained") and hasattr(given, "get_vocab"):
        return _from_transformers(given)
    require(
        isinstance(given, str | None),
        "tokenizer takes 'words', 'subwords', an mtgym Tokenizer or a tokenizer of transformers, "
        f"such as AutoTokenizer's. Got a {type(given).__module__}.{type(given).__name__}.",
    )
    return task.tokenizer(given)


def _from_transformers(library: Any) -> Tokenizer:
    """Wrap a copy of a tokenizer of transformers, whose ids become the actions."""
    require(
        library.eos_token_id is not None,
        "An episode needs an end token, and this tokenizer has none. Set one, as in "
        "tokenizer.eos_token = tokenizer.sep_token.",
    )
    if hasattr(library, "set_tgt_lang_special_tokens"):
        # It encodes no target until it has a language, though that only chooses a special token.
        with tempfile.TemporaryDirectory() as folder:
            library.save_pretrained(folder)
            language, library = library.tgt_lang or library.src_lang, read_tokenizer(folder)
        library.init_kwargs["tgt_lang"] = library.tgt_lang = language
    sources = library.get_vocab()
    if separate := getattr(library, "separate_vocabs", False):
        sources = library.encoder
    targets = library.target_encoder if separate else sources
    sizes = (max(vocabulary.values()) + 1 for vocabulary in (targets, sources))
    return HuggingFaceTokenizer.wrap(library, Framing("", None, [], [], []), *sizes)
