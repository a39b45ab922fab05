"""How metrics cut the target language into words."""

import re
from dataclasses import dataclass

from sacrebleu.metrics import BLEU

from mtgym.errors import MtgymError, unknown_name, warn

DEFAULT_TOKENIZER = "13a"
AT_SPACES = ("13a", "intl", "none")
"""The tokenizers that leave a run of letters whole."""

# sacreBLEU's choices, under each code that corpora use for these languages.
_TOKENIZER_OF = {
    **dict.fromkeys(("zh", "zho", "chi", "cmn", "yue", "lzh", "wuu"), "zh"),
    **dict.fromkeys(("ja", "jpn", "jp"), "ja-mecab"),
    **dict.fromkeys(("ko", "kor"), "ko-mecab"),
}
_EXTRA_OF = {"ja-mecab": "ja", "ko-mecab": "ko"}
_ASIAN = ("zh", "ja-mecab")


@dataclass(frozen=True)
class Segmentation:
    """How metrics split the target language into words, unless their own options say otherwise."""

    tokenize: str = DEFAULT_TOKENIZER
    """The sacreBLEU tokenizer for BLEU and for whatever else counts words as BLEU does."""
    asian: bool = False
    """Whether TER splits Chinese and Japanese characters."""

    @classmethod
    def of(cls, language: str | None, tokenize: str | None = None) -> "Segmentation":
        """Return the usual segmentation for a target language.

        Chinese gets `zh`, Japanese `ja-mecab`, Korean `ko-mecab` and all others `13a`. If a
        tokenizer's package is not installed, `char` is used with a warning.

        Args:
            language: A code such as `zh` or `zho_Hant`, or None if it is unknown.
            tokenize: A sacreBLEU tokenizer to use in place of the language's.
        """
        primary = re.split("[-_]", language or "")[0].lower()
        usual = _TOKENIZER_OF.get(primary, DEFAULT_TOKENIZER)
        wanted = tokenize or usual
        asian = wanted in _ASIAN or (usual in _ASIAN and wanted not in AT_SPACES)
        return cls(available_tokenizer(wanted), asian)


def available_tokenizer(name: str) -> str:
    """`name`, or `char` with a warning if it needs a package that is not installed."""
    if name not in BLEU.TOKENIZERS:
        raise unknown_name("BLEU tokenizer", name, BLEU.TOKENIZERS)
    try:
        require_installed(name)
    except MtgymError as error:
        warn(f"{error} Until then, text is scored by characters (tok:char).")
        return "char"
    return name


def require_installed(name: str | None) -> None:
    if name in _EXTRA_OF:
        try:
            BLEU(tokenize=name)
        except (ImportError, RuntimeError) as error:
            install = f"pip install 'sacrebleu[{_EXTRA_OF[name]}]'"
            raise MtgymError(f"The tokenizer {name} needs a package: {install}.") from error
